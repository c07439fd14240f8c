"""Earlier versions of single files and folders."""
