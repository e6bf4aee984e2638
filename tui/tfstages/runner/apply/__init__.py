"""Goes through the stages: previews, commands and gates, retries, rounds, and the closing plan."""
