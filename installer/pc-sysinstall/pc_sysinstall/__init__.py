"""Installing Debian on ZFS from a configuration file."""
