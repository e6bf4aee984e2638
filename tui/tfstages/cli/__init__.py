"""Arguments, exit codes and plain output."""
