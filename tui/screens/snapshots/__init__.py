"""Choosing among snapshots, be they a run's, an experiment's or those of followed files."""
