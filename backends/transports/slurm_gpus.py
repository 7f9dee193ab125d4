"""Asking for a step that has all of its job's GPUs on a node.

A step inherits the job's request. That is right for GPUs per node. But a step of one task would get a single task's
share under --gpus-per-task, and under --gpus it would ask one node for those of the whole job.
"""

import re
from typing import NamedTuple

from rankwatch.hosts.parse import parse_spec

# srun takes these as options.
_BINDING = ("SLURM_GPU_BIND", "SLURM_TRES_BIND")
_REQUEST = ("SLURM_GPUS", "SLURM_GRES", "SLURM_NTASKS_PER_GPU", "SLURM_TRES_PER_TASK")
_SHARES = ("SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK")


class GpuRequest(NamedTuple):
    options: tuple[str, ...] = ()
    unset: tuple[str, ...] = _BINDING

    def without_variables(self, command: list[str]) -> list[str]:
        return ["env", *(word for name in self.unset for word in ("-u", name)), *command]


def gpu_requests(shown: str, job: str) -> dict[str, GpuRequest]:
    """By node, from `scontrol --details show job`. Empty where what a step inherits is right."""
    # The id of an array's last task is also that of the array, and then every task is shown.
    shown = next((record for record in re.split(r"(?m)^(?=JobId=)", shown) if record.startswith(f"JobId={job} ")), "")
    asked_per = set(re.findall(r"\sTresPer(\w+)=\S*\bgpu\b", shown))
    counts = {
        node.name: sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)(?=[(,]|$)", gres)))
        for nodes, gres in re.findall(r"(?m)^ +Nodes=(\S+) .*\bGRES=(\S*)", shown)
        for node in parse_spec(nodes, "Slurm's node list")
    }
    if asked_per == {"Node"} or not any(counts.values()):
        return {}
    # Slurm refuses a count per node, such as --gres, that is above the job's average.
    unset = (*_BINDING, *_REQUEST, *_SHARES)
    return {node: GpuRequest((f"--gpus={n}" if n else "--gres=none",), unset) for node, n in counts.items()}
