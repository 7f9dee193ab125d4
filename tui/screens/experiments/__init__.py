"""Experiments: all groups, one group ranked with its curves, one experiment's stages, and picking its snapshot."""
