"""What `scale`, `bandwidth` and `sparse` share."""
