"""Whether a job is stalled, who holds it up, and why it failed."""
