"""Which files make up a configuration, and so go into a snapshot of it."""
