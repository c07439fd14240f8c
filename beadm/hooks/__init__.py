"""What package tools, the initramfs and systemd call. `files` is installed in each environment."""
