"""One module for each command, named after it, with a function `run(job, roots, command)` that returns its message."""
