"""Adding, replacing and removing a pool's disks, so that each of them boots."""
