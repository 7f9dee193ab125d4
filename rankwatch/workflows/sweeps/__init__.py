"""Sweeps: runs that go one after another and are compared. `scale`, `bandwidth` and `sparse` each make one."""
