"""Experiments: stages that run one after another, each an ordinary run. Nothing here knows a framework.

request.py    what the user asked for, from flags and a job file
planning.py   a request becomes plans, one for each experiment
store.py      a plan and its progress, kept here
folder.py     MODEL_DIR/GROUP/ID, kept on the host; best.py reads its training logs
driver.py     takes one experiment through its stages; batch.py does so for all that were started together
status.py       what screens and commands show; wording.py, what they say; actions.py, what they can do
"""
