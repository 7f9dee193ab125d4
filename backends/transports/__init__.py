"""The ways to reach a host. `kinds.py` lists them."""
