"""Open roots: init, backend, state, plans, and faults of the state."""
