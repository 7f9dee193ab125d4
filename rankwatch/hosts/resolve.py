"""Which hosts a command means: those given, else the allocation's, else this machine."""

import re
from collections.abc import Mapping
from pathlib import Path

from rankwatch import files
from rankwatch.errors import InputError
from rankwatch.hosts.host import LOCALHOST, Host
from rankwatch.hosts.parse import parse_file_text, parse_spec
from rankwatch.structs import replace

_TASKS = re.compile(r"([1-9][0-9]{0,4})(?:\(x([0-9]{1,5})\))?")
# Without one of these, Slurm fills SLURM_TASKS_PER_NODE with the number of CPUs.
_TASKS_ASKED_FOR = ("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE")


def resolve(spec: str | None, hostfile: str | None, environ: Mapping[str, str]) -> list[Host]:
    """One host per label, in order. An empty `spec` or `hostfile` is an error, never this machine."""
    if spec is not None and hostfile is not None:
        raise InputError("Both -H and --hostfile name the hosts. Give one of them.")
    if spec is not None:
        return parse_spec(spec)
    if hostfile is not None:
        if not hostfile:
            raise InputError("--hostfile is empty. Give the path of a host file.")
        return _read(hostfile, "host file")
    return allocation(environ) or [Host(LOCALHOST)]


def allocation(environ: Mapping[str, str]) -> list[Host]:
    """The hosts of the Slurm or PBS allocation that we are in; none outside one."""
    for variable in ("SLURM_JOB_NODELIST", "SLURM_NODELIST"):
        if environ.get(variable):
            return _with_slurm_tasks(parse_spec(environ[variable], variable), environ)
    if environ.get("PBS_NODEFILE"):
        return _read(environ["PBS_NODEFILE"], "PBS_NODEFILE")
    return []


def _read(path: str, what: str) -> list[Host]:
    return parse_file_text(files.read_text(Path(path).expanduser(), what), path)


def _with_slurm_tasks(hosts: list[Host], environ: Mapping[str, str]) -> list[Host]:
    text = environ.get("SLURM_TASKS_PER_NODE")
    if not text or not any(environ.get(variable) for variable in _TASKS_ASKED_FOR):
        return hosts
    counts: list[int] = []
    for part in text.split(","):
        found = _TASKS.fullmatch(part.strip())
        if not found:
            raise InputError(f"SLURM_TASKS_PER_NODE: {part[:80]!r} is not like 2 or 2(x3). Unset it, or give -H.")
        counts += [int(found[1])] * int(found[2] or 1)
        if len(counts) > len(hosts):
            break
    if len(counts) != len(hosts):
        return hosts  # Inside a step, the counts are for the step's nodes and not the job's.
    return [replace(host, slots=count) for host, count in zip(hosts, counts, strict=True)]
