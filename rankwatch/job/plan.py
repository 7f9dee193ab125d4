"""Which processes an attempt has, and where."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.launcher_options import Launcher, find_launcher, starts_own_ranks
from rankwatch.profiles.catalog import LaunchTable

MAX_PROCESSES = 65_536


class Role(StrEnum):
    WORKER = "worker"
    SERVER = "server"
    SCHEDULER = "scheduler"  # MXNet's, or a launcher


def process_name(role: str, rank: int, is_launcher: bool = False) -> str:
    """What people call a process."""
    if is_launcher:
        return f"launcher {rank}"
    return f"rank {rank}" if role == Role.WORKER else f"{role} {rank}"


def short_name(role: str, rank: int, is_launcher: bool = False) -> str:
    if is_launcher:
        return "launcher"
    return {"worker": str(rank), "server": f"srv{rank}", "scheduler": "sched"}.get(role, f"{role}{rank}")


class Process(NamedTuple):
    role: Role
    rank: int
    host: int  # an index into LaunchPlan.hosts
    local_rank: int
    own_key: str = ""  # where its files are not named by its role and rank
    is_launcher: bool = False
    is_found: bool = False  # A worker started it, and not the keeper.

    @property
    def key(self) -> str:
        return self.own_key or f"{self.role}-{self.rank}"

    @property
    def name(self) -> str:
        return process_name(self.role, self.rank, self.is_launcher)

    @property
    def short_name(self) -> str:
        return short_name(self.role, self.rank, self.is_launcher)


class LaunchPlan(Struct, frozen=True, dict=True):
    """Workers come first, so a worker's index is its rank."""

    hosts: list[Host]
    processes: list[Process]
    gpus: list[list[str]] = []
    """With `--gpus`: each host's, as CUDA_VISIBLE_DEVICES names them."""
    log_keys: list[str] = []
    """Once ranks were found: whose log each number in the attempt's `order` file stands for."""
    local_ranks: int | None = None
    """Where each host's one worker is a launcher: how many ranks it is to start, or 0 to leave that to it."""

    @cached_property
    def logs(self) -> list[Process]:
        """By their number in the `order` file, which stays the same when ranks are found."""
        by_key = {process.key: process for process in self.processes}
        return [by_key[key] for key in self.log_keys] or self.processes

    @cached_property
    def log_numbers(self) -> dict[str, int]:
        return {process.key: number for number, process in enumerate(self.logs)}

    @cached_property
    def workers(self) -> list[Process]:
        return [process for process in self.processes if process.role == Role.WORKER]

    @cached_property
    def by_host(self) -> list[list[Process]]:
        groups: list[list[Process]] = [[] for _ in self.hosts]
        for process in self.processes:
            groups[process.host].append(process)
        return groups

    @cached_property
    def indexes(self) -> dict[Process, int]:
        return {process: index for index, process in enumerate(self.processes)}

    @cached_property
    def counts(self) -> Counter[str]:
        """Processes by role."""
        return Counter(process.role for process in self.processes)

    @cached_property
    def local_workers(self) -> Counter[int]:
        """Workers by host."""
        return Counter(process.host for process in self.workers)

    def find(self, rank: int, role: str = Role.WORKER) -> Process:
        peers = self.workers if role == Role.WORKER else [process for process in self.processes if process.role == role]
        if not 0 <= rank < len(peers):
            have = f"Its last {role} is number {len(peers) - 1}." if peers else f"It has no {role}."
            raise InputError(f"The run has no {process_name(role, rank)}. {have}")
        return peers[rank]


def gpu_numbers(spec: str) -> list[int]:
    """Those in `0-3,6`."""
    spans = [[int(end) for end in part.split("-")] for part in spec.split(",")]
    listed = [number for span in spans for number in range(span[0], span[-1] + 1)]
    if any(span[0] > span[-1] for span in spans) or len(set(listed)) < len(listed):
        raise InputError(f"--gpus cannot be {spec!r}: name per_host GPU once, and write a range from low to high.")
    return listed


def gpu_spec(job: Job, launch: LaunchTable) -> str | None:
    launcher = find_launcher(job, launch)
    return job.gpus or ("all" if launcher and launcher.takes_every_gpu else None)


def make_plan(job: Job, launch: LaunchTable, hosts: Sequence[Host], gpus: list[list[str]] | None = None) -> LaunchPlan:
    """Until the hosts have named their `gpus`, the plan is a sketch."""
    spec, launcher = gpu_spec(job, launch), find_launcher(job, launch)
    is_sketch = gpus is None and spec in ("all", "free")
    if spec and gpus is None:
        gpus = [[f"<{spec} GPUs>"] if is_sketch else list(map(str, gpu_numbers(spec)))] * len(hosts)
    usual = list(map(len, gpus)) if spec and gpus else [host.slots or 1 for host in hosts]
    workers = [job.per_host or count for count in usual]
    if launcher:
        workers = _as_the_launcher_wants(launcher, job, workers, is_sketch)
    if not launcher and starts_own_ranks(job, launch):
        is_asked_for = not is_sketch and bool(job.per_host or spec or any(host.slots for host in hosts))
        if is_asked_for and len(set(workers)) > 1:
            raise InputError(
                f"{job.command[0]} starts as many ranks on each host. Give them equal slots, or --per-host."
            )
        ones = _spread(Role.WORKER, [1] * len(hosts))
        return LaunchPlan(
            list(hosts), ones, gpus if spec and gpus else [], local_ranks=workers[0] if is_asked_for else 0
        )
    servers = launch.servers_per_host
    if servers and job.servers_per_host is not None:
        servers = job.servers_per_host
    if (total := sum(workers) + servers * len(hosts)) > MAX_PROCESSES:
        raise InputError(
            f"That is {total:,} processes, and a run can have {MAX_PROCESSES:,}. Use fewer hosts or slots."
        )
    processes = _spread(Role.WORKER, workers) + _spread(Role.SERVER, [servers] * len(hosts))
    schedulers = [1] * len(hosts) if launcher else [int(launch.scheduler)]
    processes += [process._replace(is_launcher=bool(launcher)) for process in _spread(Role.SCHEDULER, schedulers)]
    return LaunchPlan(list(hosts), processes, gpus if spec and gpus else [])


def _as_the_launcher_wants(launcher: Launcher, job: Job, workers: list[int], is_sketch: bool) -> list[int]:
    per_host, total = launcher.per_host, launcher.total
    if not per_host and total and total != sum(workers) and total % len(workers) == 0:
        per_host = total // len(workers)
    if job.per_host and (launcher.takes_every_gpu or (per_host or job.per_host) != job.per_host):
        raise InputError(f"--per-host and {launcher.kind}'s options disagree on the number of ranks. Give only one.")
    wanted = [per_host] * len(workers) if per_host else workers
    if total and total != sum(wanted) and not is_sketch:
        raise InputError(
            f"mpirun is to start {total:,} ranks, and the hosts have places for {sum(wanted):,}. "
            "Leave out -np, or give slots that add up to it, as in -H a:3,b:2."
        )
    return wanted


def _spread(role: Role, counts: list[int]) -> list[Process]:
    places = [(host, local_rank) for host, count in enumerate(counts) for local_rank in range(count)]
    return [Process(role, rank, *place) for rank, place in enumerate(places)]
