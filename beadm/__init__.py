"""Boot environments."""
