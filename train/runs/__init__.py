"""What any run keeps on disk, a few-shot model's or a detector's. Nothing in it is a pickle."""
