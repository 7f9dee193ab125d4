"""Reading a command that is a launcher: how many ranks it wants, and what would defeat our plan."""

import itertools
import os
import re
from typing import Literal, NamedTuple

from rankwatch.errors import InputError
from rankwatch.job.job import Job
from rankwatch.profiles.catalog import LaunchTable

_TORCH_MODULES = ("torch.distributed.run", "torch.distributed.launch")
_TORCH_SWITCHES = ("standalone", "m", "module", "no-python", "run-path", "virtual-local-rank", "use-env", "h", "help")
_TORCH_READ = ("nproc-per-node", "nnodes", "node-rank", "rdzv-backend", "max-restarts")
_EVERY_GPU = ("gpu", "auto")
_MPI_PROGRAM = re.compile(r"(mpirun|mpiexec|orterun)(\.openmpi)?")
_MPI_HOSTS = ("H", "host", "hostfile", "machinefile", "default-hostfile", "rf", "rankfile", "app")
_MPI_TOTAL, _MPI_PER_HOST = ("np", "n", "c"), ("N", "npernode")
_MPI_TWO_VALUES = ("mca", "gmca", "prtemca", "pmixmca", "omca", "gomca", "gpmixmca")
_MPI_ONE_VALUE = re.compile(
    r"x|am|tune|(bind-to|map-by|rank-by)|cpu-(list|set)|cpus-per-(proc|rank)|npersocket|ppr|wd|wdir|path|prefix|stdin"
    r"|timeout|output|output-(filename|directory)|display|runtime-options|report-(events|pid|uri)|xml-file|xterm|cf"
    r"|cartofile|debugger|hnp|launch-agent|max-(restarts|vm-size)|ompi-server|personality|preload-files"
)


class Launcher(NamedTuple):
    kind: Literal["mpirun", "torchrun"]
    words: list[str]  # The launcher, with its own options.
    options: dict[str, str]  # By name, without dashes.
    program: list[str]

    @property
    def takes_every_gpu(self) -> bool:
        return self.options.get("nproc-per-node") in _EVERY_GPU

    @property
    def per_host(self) -> int | None:
        for name in _MPI_PER_HOST if self.kind == "mpirun" else ("nproc-per-node",):
            if name in self.options and not self.takes_every_gpu:
                return _count(self, name)
        found = re.match(r"ppr:([1-9][0-9]{0,3}):node", self.options.get("map-by", ""))
        return int(found[1]) if found else None

    @property
    def total(self) -> int | None:
        return next((_count(self, name) for name in _MPI_TOTAL if name in self.options), None)


def find_launcher(job: Job, launch: LaunchTable) -> Launcher | None:
    """None for a job whose processes we start directly."""
    if launch.launcher not in (None, "mpirun"):
        raise InputError(f'The profile {job.profile} has an unknown launcher. Write launcher = "mpirun", or none.')
    if job.workload or not job.command:
        return None
    if launch.launcher == "mpirun":
        return _mpirun(job.command)
    torchrun = None if launch.scheduler else _torchrun(job.command, len(job.hosts))
    return None if torchrun and _is_elastic(torchrun, len(job.hosts)) else torchrun


def starts_own_ranks(job: Job, launch: LaunchTable) -> bool:
    """Whether the command is a launcher that runs once on each host, and whose ranks the probe finds."""
    if job.workload or not job.command or launch.launcher or launch.scheduler:
        return False
    if elastic_torchrun(job):
        return True
    if accelerate_options_start(job.command):
        return not job.no_probe and _accelerate_starts_ranks(job)
    return os.path.basename(job.command[0]) in ("deepspeed", "ds") and not job.no_probe


def elastic_torchrun(job: Job) -> Launcher | None:
    torchrun = _torchrun(job.command, len(job.hosts))
    return torchrun if torchrun and _is_elastic(torchrun, len(job.hosts)) else None


def _is_elastic(torchrun: Launcher, hosts: int) -> bool:
    """Whether it may start a rank twice, or number its hosts by itself. The keeper's waiting ranks allow neither."""
    has_own_rendezvous = hosts > 1 and torchrun.options.get("rdzv-backend", "static") != "static"
    return has_own_rendezvous or torchrun.options.get("max-restarts", "0") != "0"


def accelerate_options_start(command: list[str]) -> int:
    """The index of the first word behind `accelerate launch`; 0 for another command."""
    program = os.path.basename(command[0])
    if program == "accelerate" and command[1:2] == ["launch"]:
        return 2
    return 1 if program == "accelerate-launch" else 0


def _accelerate_starts_ranks(job: Job) -> bool:
    """Without one of these options it starts one process, which is a rank as any worker is."""
    words = itertools.takewhile(lambda word: not word.endswith(".py"), job.command)
    options = " ".join(words).replace("_", "-").replace("=", " ") + " "
    if len(job.hosts) > 1 and re.search(r" --machine-rank \d+ ", options):
        raise InputError("accelerate gets each machine's rank from rankwatch. Leave out --machine_rank.")
    if " --cpu " in options:
        return False
    return bool(
        job.gpus or re.search(r" --(multi-gpu|config-file|use-deepspeed|use-fsdp|num-processes(?! 1 )) ", options)
    )


def _count(launcher: Launcher, name: str) -> int:
    value = launcher.options[name]
    if not re.fullmatch(r"0*[1-9][0-9]{0,5}", value):
        raise InputError(f"{launcher.kind} --{name} cannot be {value[:40]!r} here. Give a number, or leave it out.")
    return int(value)


def _mpirun(command: list[str]) -> Launcher:
    if not _MPI_PROGRAM.fullmatch(os.path.basename(command[0])):
        return Launcher("mpirun", ["mpirun"], {}, command)
    options, at = {}, 1
    while at < len(command) and command[at].startswith("-"):
        name, equals, value = command[at].lstrip("-").partition("=")
        takes_one = name in (*_MPI_HOSTS, *_MPI_TOTAL, *_MPI_PER_HOST) or _MPI_ONE_VALUE.fullmatch(name)
        values = 0 if equals else 2 if name in _MPI_TWO_VALUES else 1 if takes_one else 0
        options[name] = value or " ".join(command[at + 1 : at + 1 + values])
        at += 1 + values
    if named := next((name for name in _MPI_HOSTS if name in options), None):
        raise InputError(f"mpirun gets its hosts from rankwatch. Leave out its --{named}, and give -H before the `--`.")
    for name in ("map-by", "rank-by"):
        if re.match(r"node|seq|.*:span", options.get(name, ""), re.IGNORECASE):
            raise InputError(f"Ranks go to hosts in order. Leave out mpirun's --{name} {options[name][:40]}.")
    if ":" in command[at:]:
        raise InputError("mpirun's `:` for several programs is not supported. Choose by $RANK in a script.")
    return _with_program(Launcher("mpirun", command[:at], options, command[at:]))


def _torchrun(command: list[str], hosts: int) -> Launcher | None:
    program = os.path.basename(command[0])
    at = next((at for at, word in enumerate(command[1:], 1) if not word.startswith("-")), 0)
    if program.startswith("python") and command[at] in _TORCH_MODULES and command[at - 1] == "-m":
        at += 1
    elif program == "torchrun":
        at = 1
    else:
        return None
    options = {}
    while at < len(command) and command[at].startswith("-"):
        spelled, equals, value = command[at].lstrip("-").partition("=")
        name = _in_full(spelled.replace("_", "-"))
        values = 0 if equals or name in _TORCH_SWITCHES or re.fullmatch(r"[rt][0-9].*|", name) else 1
        options[name] = value or " ".join(command[at + 1 : at + 1 + values])
        at += 1 + values
    _check_torchrun(options, hosts)
    return _with_program(Launcher("torchrun", command[:at], options, command[at:]))


def _in_full(name: str) -> str:
    """torchrun takes the start of an option's name for all of it."""
    return next((full for full in (*_TORCH_READ, *_TORCH_SWITCHES) if len(name) > 2 and full.startswith(name)), name)


def _check_torchrun(options: dict[str, str], hosts: int) -> None:
    if "run-path" in options:
        raise InputError(
            "torchrun --run-path runs the ranks inside torchrun, where they cannot be told apart. Drop it."
        )
    # A range of sizes needs a rendezvous that can count the hosts.
    sizes = options.get("nnodes", str(hosts)).split(":")
    is_range = options.get("rdzv-backend", "static") != "static" and all(
        re.fullmatch(r"[0-9]{1,6}", size) for size in sizes
    )
    if not (int(sizes[0]) <= hosts <= int(sizes[-1]) if is_range and hosts > 1 else set(sizes) == {str(hosts)}):
        raise InputError(f"torchrun has --nnodes {options['nnodes'][:40]}, and the run has {hosts}. Leave it out.")
    if hosts > 1 and (clash := next((name for name in ("standalone", "node-rank") if name in options), None)):
        raise InputError(f"torchrun gets its node rank and rendezvous from rankwatch. Leave out --{clash}.")


def _with_program(launcher: Launcher) -> Launcher:
    if not launcher.program:
        raise InputError(f"{launcher.kind} is given no program to run. Add it after {launcher.kind}'s options.")
    return launcher
