"""One open root: its init, backend, variables, inputs, state and the state's faults."""
