"""A rollback is an apply of older files: goal, restore, remove, verify.

`goal` and `earlier_run` say what each root goes back to. `scoping` works out what that takes, in a `Scope` for each
root, and `review` shows it. `restore`, `remove` and `verify` carry it out, and `roll_back` runs them in order.
"""
