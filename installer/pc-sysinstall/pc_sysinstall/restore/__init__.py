"""installMode=zfsrestore: a whole machine from its backup."""
