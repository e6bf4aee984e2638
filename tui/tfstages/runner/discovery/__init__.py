"""Asks the engine what can be planned now, and what has to wait for an apply. It changes nothing.

`search` makes the plans, `waits` tells "not known yet" from real errors, and `wiring` reads from the files what the
engine does not say: what each provider is configured from, and which block an error is in.
"""
