"""Several runs in order or side by side: sweeps and experiments."""
