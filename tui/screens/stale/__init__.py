"""The screen of stale processes."""
