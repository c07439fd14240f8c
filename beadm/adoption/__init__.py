"""Taking over the boot menu of a system that something else installed."""
