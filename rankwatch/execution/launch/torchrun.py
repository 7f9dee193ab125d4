"""A user's torchrun, one on each host. It starts its ranks through backends/agent/stubs.py."""

import os

from rankwatch.job.job import Job
from rankwatch.job.launcher_options import Launcher

RENDEZVOUS = {
    "PET_NNODES": "{nodes}",
    "PET_NODE_RANK": "{node}",
    "PET_MASTER_ADDR": "{address}",
    "PET_MASTER_PORT": "{port}",
}
VARIABLES = RENDEZVOUS | {
    "PET_NPROC_PER_NODE": "{local_workers}",
    "PYTHON_EXEC": "{folder}/stubs/python",
    "RANKWATCH_RANK_FROM": "RANK",
}


def command(job: Job, launcher: Launcher, program: list[str], part_folder: str) -> list[str]:
    stub = [f"{part_folder}/stubs/rank"] if "no-python" in launcher.options else []
    return [*own_words(job, launcher), *stub, *program]


def own_words(job: Job, launcher: Launcher) -> list[str]:
    words = launcher.words
    if job.python and words[0] == "torchrun":
        words = [job.python, "-m", "torch.distributed.run", *words[1:]]
    elif job.python and os.sep not in words[0]:
        words = [job.python, *words[1:]]
    return words
