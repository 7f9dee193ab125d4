"""Which processes an attempt has, and where."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.runs.job import Job

MAX_PROCESSES = 65_536


def process_name(role: str, rank: int) -> str:
    """What people call a process."""
    return f"rank {rank}" if role == "worker" else f"{role} {rank}"


class Process(NamedTuple):
    role: str
    rank: int
    host: int  # an index into Plan.hosts
    local_rank: int

    @property
    def key(self) -> str:
        return f"{self.role}-{self.rank}"

    @property
    def name(self) -> str:
        return process_name(self.role, self.rank)


@dataclass(frozen=True)
class Plan:
    """Workers come first, so a worker's index is its rank."""

    hosts: list[Host]
    processes: list[Process]

    @cached_property
    def workers(self) -> list[Process]:
        return [process for process in self.processes if process.role == "worker"]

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

    def find(self, rank: int, role: str = "worker") -> Process:
        peers = [process for process in self.processes if process.role == role]
        if not 0 <= rank < len(peers):
            have = f"Its {role}s are 0 to {len(peers) - 1}." if peers else f"It has no {role}."
            raise InputError(f"The run has no {process_name(role, rank)}. {have}")
        return peers[rank]

    def to_json(self) -> dict[str, Any]:
        return {"hosts": [asdict(host) for host in self.hosts], "processes": self.processes}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Plan":
        return cls([Host(**host) for host in stored["hosts"]], [Process(*process) for process in stored["processes"]])


def make_plan(job: Job, launch: Mapping[str, Any], hosts: Sequence[Host]) -> Plan:
    """`launch` is the profile's table of that name."""
    workers = [job.per_host or host.slots or 1 for host in hosts]
    servers = launch.get("servers_per_host", 0)
    if servers and job.servers_per_host is not None:
        servers = job.servers_per_host
    if (total := sum(workers) + servers * len(hosts)) > MAX_PROCESSES:
        raise InputError(
            f"That is {total:,} processes, and a run can have {MAX_PROCESSES:,}. Use fewer hosts or slots."
        )
    processes = _spread("worker", workers) + _spread("server", [servers] * len(hosts))
    return Plan(list(hosts), processes + _spread("scheduler", [int(launch.get("scheduler", False))]))


def _spread(role: str, counts: list[int]) -> list[Process]:
    places = [(host, local_rank) for host, count in enumerate(counts) for local_rank in range(count)]
    return [Process(role, rank, *place) for rank, place in enumerate(places)]
