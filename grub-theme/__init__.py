"""The boot menu's theme. It is a package so that it is installed with beadm."""
