"""Starting the engine and reading what it says."""
