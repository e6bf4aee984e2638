"""From a stages file to validated values."""
