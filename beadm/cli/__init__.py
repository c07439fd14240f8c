"""The command line. It only parses and prints, and imports the rest as late as it can."""
