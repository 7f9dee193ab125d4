"""Several runs in order or side by side. Sweeps and experiments are the two kinds of `Workflow`.

A workflow's folder holds all that it needs, and a supervisor process works through it (supervising.py). Commands and
screens only read that folder and leave requests in it (api/workflows.py).
"""
