"""Reading a configuration file. Nothing here looks at the machine."""
