"""Static analysis of a root module: finds what cannot be created in a single apply, without running an engine.

`survey` loads the configuration and evaluates it as the first plan would. `hazards` finds what needs an earlier apply.
"""
