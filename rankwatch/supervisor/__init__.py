"""The controller: it copies logs, judges attempts and applies the run's policy."""
