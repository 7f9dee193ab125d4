"""Telling the user what has happened to a run, by --notify and --notify-url."""
