"""Replication: observe both sides, plan by GUID, apply."""
