"""What belongs to this machine and can never be shared: process locks, requests, scratch files and git."""
