"""Looking at hosts, with no run in mind: their live figures, and whether a job would find the same on each."""
