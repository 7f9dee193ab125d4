"""Jobs and logs that rankwatch did not start: followed files and stale processes."""
