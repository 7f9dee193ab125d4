"""Plots for the terminal."""
