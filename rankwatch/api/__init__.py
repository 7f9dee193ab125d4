"""The one way into rankwatch, for the command line, the app and users' scripts.

`AsyncClient` and `AsyncRun` do the work, and `blocking.py` wraps them for scripts. Each other module serves one
subject, such as hosts or snapshots, and gives the types of its results.
"""
