"""Taking, pruning, removing and reverting snapshots."""
