"""Reads and validates the stages file, and generates its JSON Schema."""
