"""Proving that a replica could be restored."""
