"""Standalone programs that are sent to nodes. They run on Python 3.6."""
