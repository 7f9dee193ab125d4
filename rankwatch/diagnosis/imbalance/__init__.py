"""Per-rank imbalance: who is slow, in which phase, and what it costs."""
