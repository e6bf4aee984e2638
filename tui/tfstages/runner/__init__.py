"""The detached process that makes every change."""
