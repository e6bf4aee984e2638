"""Makes plans, of today's files or of a checkout, and remembers each for as long as it holds."""
