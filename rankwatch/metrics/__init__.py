"""From stored logs and traces to the series and lines that are shown."""
