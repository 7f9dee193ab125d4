"""The screen of logs that something else writes."""
