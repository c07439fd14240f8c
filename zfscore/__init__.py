"""ZFS for the rest of the suite: names, listings, library bindings, locks and errors."""
