"""Logs that something else writes: files, HOST:PATH and Slurm jobs."""
