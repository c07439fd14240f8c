"""Turning a configuration into partitions, pools and datasets."""
