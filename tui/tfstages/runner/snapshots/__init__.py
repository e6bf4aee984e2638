"""What makes a change reversible: configuration snapshots that match the state, and checkouts of them."""
