"""What is known of a stages file's roots without opening any: where their states are, and how each was left."""
