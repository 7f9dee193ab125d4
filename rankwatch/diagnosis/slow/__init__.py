"""Slow ranks in a live job, with no trace: from the probe's shares of work and waiting, and from sampled stacks."""
