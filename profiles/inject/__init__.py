"""Files that are copied, flat, into one folder on each node, first on every job's PYTHONPATH.

This file is not copied. The others run on Python 3.6, with the standard library only.
"""
