"""GPU readings for launches and ranks. A host without `nvidia-smi` pays one look along its PATH."""

import os
import sys

from .light import Dict, List
from .part import KEEPER_NAME
from .spawning import which

# To a keeper, a child is a part of the job.
_CAN_READ = sys.argv[-1] != KEEPER_NAME and which("nvidia-smi") is not None


def survey(seconds: float) -> Dict[str, object]:
    """A reading as in gpus.py, with `visible`: the CUDA_VISIBLE_DEVICES that an allocation gave us, if any."""
    reading: Dict[str, object] = {"gpus": None, "problem": "nvidia-smi is not on the PATH"}
    if _CAN_READ:
        from . import gpus

        reading = dict(gpus.gpus(seconds))
    return dict(reading, visible=os.environ.get("CUDA_VISIBLE_DEVICES"))


def of_processes(pids: List[int]) -> Dict[str, object]:
    """The memory that they hold, and the use of the GPU on which they hold most. Never waits."""
    if not _CAN_READ:
        return {}
    from . import gpus

    held = []
    for gpu in gpus.latest()["gpus"] or []:
        memories = [process["memory"] for process in gpu["processes"] or [] if process["pid"] in pids]
        if memories:
            held.append((None if None in memories else sum(filter(None, memories)), gpu["use_pct"]))
    if not held:
        return {}
    known = [memory for memory, _ in held if memory is not None]
    return {
        "gpu_pct": max(held, key=lambda pair: pair[0] or 0)[1],
        "gpu_mem": sum(known) if len(known) == len(held) else None,
    }
