"""Values and pure functions. No I/O."""
