"""Booting an environment once, and judging how that went."""
