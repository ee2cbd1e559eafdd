"""What every part needs of the machine: devices, progress, the user's cache and guarded files."""
