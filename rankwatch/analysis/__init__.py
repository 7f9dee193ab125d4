"""What the figures mean: data in, data out. No clock and no I/O."""
