"""What we know of each framework."""
