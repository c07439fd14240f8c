"""Turning the settings of sanoid, or of the original Life Preserver, into this suite's."""
