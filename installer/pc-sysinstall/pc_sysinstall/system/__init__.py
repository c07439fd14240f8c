"""Configuring the new system, once its files are in place."""
