"""Frame-mAP and video-mAP."""
