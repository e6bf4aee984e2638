"""Undoes a run. docs/rollback.md says what is promised.

`roll_back.py` is the entry point. For each root, `planning.py` makes an immutable `RollbackPlan` (`plan.py`), which
is reviewed as a whole, and then `execute.py` carries it out and gives each resource its verdict.
"""
