"""What is kept in `.tfstages/`."""
