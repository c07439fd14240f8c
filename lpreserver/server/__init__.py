"""A backup server that trusts no client: confined keys, its own retention, and pulling."""
