"""What to plan for a stage or a round, so that it does what one plain apply would do to its resources."""
