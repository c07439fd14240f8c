"""The kernel patch. It is a package so that it is installed with zfs-throttle."""
