"""Asking Slurm about a job."""

import os
import shutil
import subprocess
from typing import Dict, List, Optional

from .wire import Refusal

_WAIT_S = 30
_ACCOUNTED = ("JobIDRaw", "State", "ExitCode", "NodeList", "JobName", "WorkDir")


def find_program(name: str) -> Optional[str]:
    """Many sites put Slurm on the PATH of login shells only."""
    found = shutil.which(name)
    if found or not shutil.which("bash"):
        return found
    said = _run(["bash", "-lc", "echo; command -v " + name]).split("\n")
    return next((line for line in said if line.endswith("/" + name) and os.path.isfile(line)), None)


def _run(argv: List[str]) -> str:
    """Its output, then its errors."""
    pipe = subprocess.PIPE
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, timeout=_WAIT_S)
    except subprocess.TimeoutExpired:
        raise Refusal("{} did not answer in {} s.".format(os.path.basename(argv[0]), _WAIT_S)) from None
    return os.fsdecode(done.stdout + done.stderr)


def show(job: str) -> Dict[str, Optional[str]]:
    """What scontrol says of the job, and where srun is."""
    scontrol = find_program("scontrol")
    if not scontrol:
        raise Refusal("Slurm's scontrol is not there. Name the cluster's login host with -H.")
    said = _run([scontrol, "--details", "show", "job", job])
    return {"said": said, "srun": os.path.join(os.path.dirname(scontrol), "srun")}


def account(job: str) -> Optional[Dict[str, str]]:
    """What accounting remembers of a job that the controller has forgotten."""
    sacct = find_program("sacct")
    said = sacct and _run([sacct, "-X", "-n", "-P", "-j", job, "-o", ",".join(_ACCOUNTED)])
    fields = (said or "").partition("\n")[0].split("|", len(_ACCOUNTED) - 1)
    return dict(zip(_ACCOUNTED, fields)) if len(fields) == len(_ACCOUNTED) else None
