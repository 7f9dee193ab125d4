"""Doing things on hosts: launch, kill, sync, GPUs and host checks."""
