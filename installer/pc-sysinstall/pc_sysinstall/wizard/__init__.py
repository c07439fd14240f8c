"""Questions that lead to a configuration file."""
