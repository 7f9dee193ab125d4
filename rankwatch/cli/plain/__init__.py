"""Runs, sweeps and experiments as plain lines."""
