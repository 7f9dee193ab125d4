"""Saved states on the hosts: finding, checking, ranking, fetching and pruning them.

`claims` reads who says that they saved what. `finding` looks at the hosts, with `grouping` to make sets of the files
and `wholeness` to judge each. `listing` does all that for a run, and adds `ownership`.
"""
