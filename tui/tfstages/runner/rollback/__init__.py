"""A rollback is an apply of older files: goal, restore, remove, verify.

`goal` says what each root goes back to. `scoping` works out what that takes, in a `Scope` for each root, and `review`
shows it. `passes` runs `restore` and `remove` in order, and `roll_back` takes all that from start to end.
"""
