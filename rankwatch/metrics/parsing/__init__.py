"""Reading logs: bytes in, series out. No clock and no I/O."""
