"""The one path that every change takes: plan to a file, read, check, approve, checkpoint, apply, verify."""
