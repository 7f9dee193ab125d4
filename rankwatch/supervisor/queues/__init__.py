"""Runs that wait for their machines: in Slurm's queue, or in line for bare hosts."""
