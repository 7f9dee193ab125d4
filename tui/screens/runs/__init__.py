"""The list of runs, and what opens from it."""
