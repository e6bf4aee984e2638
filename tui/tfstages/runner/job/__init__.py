"""One job: its reporter, its cancellation, its questions and its place in a run."""
