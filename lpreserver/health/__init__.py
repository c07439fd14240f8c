"""Finding what is wrong, and telling the admin."""
