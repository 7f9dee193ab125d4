"""The results of `scale`, `bandwidth` and `sparse`."""
