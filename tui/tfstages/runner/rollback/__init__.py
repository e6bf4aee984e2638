"""Undoing a run. docs/rollback.md says what is promised."""
