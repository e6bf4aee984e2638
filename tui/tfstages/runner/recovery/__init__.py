"""The ways out of an interrupted job and of each state fault."""
