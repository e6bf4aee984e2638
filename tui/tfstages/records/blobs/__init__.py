"""Stores of named bytes, which hold all records."""
