"""What to plan for each stage, and the order of stages, commands and gates."""
