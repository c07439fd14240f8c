"""The settings in /etc/lpreserver/config.toml."""
