"""Runs: their store, their controller, and the calls that screens and commands share."""
