"""What each process of an attempt is given: its command, its variables, its folder and our files."""

import functools
import os
import re
import sys
from collections.abc import Collection, Mapping
from importlib import resources

from msgspec.structs import asdict

from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import LaunchPlan, Process, Role
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.attempt import Place
from rankwatch.text import PLACEHOLDER, fill


def command(job: Job, host: Host, part_folder: str) -> list[str]:
    if job.workload:
        python = job.python or (sys.executable if host.is_local and not (job.conda or job.setup) else "python3")
        return [python, f"{part_folder}/workloads/{job.workload}", *job.command]
    program = job.command[0]
    if job.python and re.fullmatch(r"python[0-9.]*", program):
        return [job.python, *job.command[1:]]
    if job.python and program.endswith(".py"):
        return [job.python, *job.command]
    return list(job.command)


def without_flags(argv: list[str], flags: list[str]) -> list[str]:
    """Drop each flag with its value, be that the next word or behind an equals sign."""
    pairs = zip(["", *argv], argv, strict=False)
    return [word for before, word in pairs if before not in flags and word.partition("=")[0] not in flags]


def folders(job: Job) -> list[str]:
    """Where to work: the first of these that the host has. A relative one starts at the home folder."""
    if job.cwd:
        is_placed = job.cwd.startswith(("/", "~"))
        return [job.cwd] if is_placed else [os.path.normpath(os.path.join(job.origin, job.cwd)), job.cwd]
    return [job.origin, "~"] if job.workload else [job.origin]


def host_variables(job: Job, host: Host) -> dict[str, str]:
    remembered = job.local_env if host.is_local and not (job.setup or job.conda) else {}
    return remembered | job.env | job.private_env


def process_variables(
    job: Job, launch: LaunchTable, plan: LaunchPlan, process: Process, place: Place, run_id: str
) -> dict[str, str]:
    known = {
        "role": process.role,
        "rank": process.rank,
        "local_rank": process.local_rank,
        "node": process.host,
        "nodes": len(plan.hosts),
        "workers": len(plan.workers),
        "servers": plan.counts["server"],
        "local_workers": plan.local_workers[process.host],
        # Ranks that share a host would each start a thread for every core.
        "threads": 1 if plan.local_workers[process.host] > 1 else None,
        "run": run_id,
        **asdict(place),
    }
    own = job.env.keys() | job.private_env.keys()
    table = _defaults(launch, known, place.preset) | launch.env
    if launch.launcher and process.role == Role.SCHEDULER:
        table = launch.launcher_env
    variables = {name: fill(str(value), known) for name, value in table.items() if name not in own}
    if plan.gpus:
        variables |= _gpu_variables(plan, process, launch.own_gpus, own)
    if place.sync:
        variables["RANKWATCH_SYNC"] = place.sync
    if not job.no_probe:
        variables["RANKWATCH_PROBE"] = place.folder
    if not (job.no_probe or job.no_stacks):
        variables["RANKWATCH_STACKS"] = f"{place.folder}/probe"
    if process.role == Role.WORKER:
        variables |= {
            "RANK": str(process.rank),
            "WORLD_SIZE": str(len(plan.workers)),
            "LOCAL_RANK": str(process.local_rank),
            "RANKWATCH_TRACE_DIR": f"{place.folder}/trace",
            "RANKWATCH_TRACE_HOOKS": "1" if job.trace or job.workload else "0",
        }
        if not (launch.launcher or job.no_probe) and len(plan.workers) == len(plan.processes):
            variables |= _for_finding_ranks(plan, process, place)
    return variables


def _for_finding_ranks(plan: LaunchPlan, worker: Process, place: Place) -> dict[str, str]:
    """See rankwatch_rank.py and rankwatch_rendezvous.py in profiles/inject."""
    variables = {"RANKWATCH_GIVEN": f"{worker.rank} {len(plan.workers)}"}
    if place.address and place.port and len(plan.workers) == len(plan.hosts):
        variables["RANKWATCH_RENDEZVOUS"] = f"{place.address} {place.port} {place.own_address}"
    if plan.local_ranks is not None:
        variables["RANKWATCH_LOCAL_RANKS"] = str(plan.local_ranks)
    return variables


def _defaults(launch: LaunchTable, known: Mapping[str, object], preset: Collection[str]) -> dict[str, object]:
    """The profile's variables that give way to the host's own, and are left out when their value was not found."""
    missing = {name for name, value in known.items() if value is None}
    return {
        name: value
        for name, value in launch.defaults.items()
        if name not in preset and missing.isdisjoint(PLACEHOLDER.findall(str(value)))
    }


def _gpu_variables(plan: LaunchPlan, process: Process, own_gpus: bool, given: Collection[str]) -> dict[str, str]:
    """A worker sees all its host's GPUs and takes number LOCAL_RANK, unless its profile says that it takes GPU 0."""
    gpus = plan.gpus[process.host]
    if own_gpus and process.role == Role.WORKER:
        share = max(1, len(gpus) // plan.local_workers[process.host])
        gpus = gpus[process.local_rank * share % len(gpus) :][:share]
    # Else CUDA counts from the fastest, and not as nvidia-smi does.
    order = {} if "CUDA_DEVICE_ORDER" in given else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return order | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}


def our_files(job: Job) -> dict[str, bytes]:
    """What goes into each part's folder, by its path there."""
    return _sources("inject", "lib") | (_sources("workloads", "workloads") if job.workload else {})


@functools.cache
def _sources(package: str, folder: str) -> dict[str, bytes]:
    entries = (resources.files("rankwatch.profiles") / package).iterdir()
    scripts = (entry for entry in entries if entry.name.endswith(".py") and entry.name != "__init__.py")
    return {f"{folder}/{script.name}": script.read_bytes() for script in scripts}
