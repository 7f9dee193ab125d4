"""Experiments: stages that run one after another, each an ordinary run. Nothing here knows a framework.

request.py    what the user asked for, from flags and a job file
planning.py   a request becomes plans, one for each experiment; beginning.py stores them
store.py      a plan and its progress, kept here; status.py is what screens and commands show of it
folder.py     MODEL_DIR/GROUP/ID, kept on the host; best.py reads its training logs
batch.py      the supervisor of experiments that were started together; stages.py takes one through its stages
"""
