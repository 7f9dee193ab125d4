"""Leftovers of ended attempts, and jobs that something else started."""
