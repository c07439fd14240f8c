"""Getting datasets back from a replica."""
