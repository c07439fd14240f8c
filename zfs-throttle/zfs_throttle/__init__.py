"""A write throttle that stays smooth with large blocks."""
