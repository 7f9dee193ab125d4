"""Saved models on the hosts: listing, fetching, pruning, and resuming from one."""
