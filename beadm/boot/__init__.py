"""The boot menu, the ESPs and the loader."""
