"""The run screen and its tabs."""
