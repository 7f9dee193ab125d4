"""Grouping the leftover processes that hosts report into jobs."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.text import plural

_LOOPBACK = re.compile(r"(?:localhost|127\.[\d.]+|::1|0\.0\.0\.0):")


@dataclass(frozen=True)
class StaleProcess:
    host: Host
    pid: int
    parent: int
    depth: int  # in its tree
    command: str
    state: str  # the system's letter
    age_s: float | None
    cpu_pct: float | None
    rss: int
    role: str | None  # also "launcher"; None for a wrapper or a rank's child
    rank: int | None
    # These keep a signal from reaching any other process, however old the survey is.
    started: float
    machine: str
    newest: float

    @property
    def title(self) -> str | None:
        return self.role if self.rank is None else f"{self.role} {self.rank}"


@dataclass(frozen=True)
class StaleJob:
    id: str  # the same at each survey, while the same processes are there
    run: str | None  # None where something else started it
    reason: str
    world_size: int | None
    processes: tuple[StaleProcess, ...]  # tree by tree, parents first

    @property
    def hosts(self) -> list[Host]:
        return list(dict.fromkeys(process.host for process in self.processes))

    def tree(self, top: StaleProcess) -> list[StaleProcess]:
        """One of its processes, with that one's descendants."""
        after = self.processes[self.processes.index(top) + 1 :]
        return [top, *itertools.takewhile(lambda process: process.depth > top.depth, after)]

    @property
    def command(self) -> str:
        return next((process for process in self.processes if process.role == "worker"), self.processes[0]).command


def extent(processes: Sequence[StaleProcess]) -> str:
    return f"{plural(len(processes), 'process', 'processes')} on {fold(process.host.label for process in processes)}"


def by_host(processes: Iterable[StaleProcess]) -> dict[Host, list[StaleProcess]]:
    grouped: dict[Host, list[StaleProcess]] = {}
    for process in processes:
        grouped.setdefault(process.host, []).append(process)
    return grouped


def identities(processes: list[StaleProcess]) -> list[tuple[int, float]]:
    return [(process.pid, process.started) for process in processes]


# What the agent says of a process, with the host, machine and newest of its report.
Row = dict[str, Any]


def group_jobs(reports: Mapping[Host, dict[str, Any]], match: str | None) -> list[StaleJob]:
    """Ended attempts first, then other jobs."""
    live = {tuple(attempt) for report in reports.values() for attempt in report["live"]}
    attempts: dict[tuple[str, ...], list[Row]] = {}
    trees: dict[tuple[str, int], list[Row]] = {}
    for row in _distinct(reports):
        if "attempt" in row:
            attempts.setdefault(tuple(row["attempt"]), []).append(row)
        else:
            trees.setdefault((row["machine"], row["top"]), []).append(row)
    jobs = [
        _job(attempt, attempt[0], f"left by attempt {attempt[1]} of run {attempt[0]}, {rows[0]['ending']}", rows)
        for attempt, rows in sorted(attempts.items())
        if attempt not in live and any(row["matches"] for row in rows)
    ]
    for address, rows in _meeting(trees.values()):
        # Not the address: the next job may use it again, and an old id must never name that one.
        first = min((row["machine"], row["started"], row["pid"]) for row in rows)
        jobs.append(_job(first, None, f"matches {match}" + (f"; meets at {address}" if address else ""), rows))
    return jobs


def _distinct(reports: Mapping[Host, dict[str, Any]]) -> list[Row]:
    """Two names may be one machine. A process goes under the name that it was started through, else the first."""
    rows: dict[tuple[str, int], Row] = {}
    for host, report in reports.items():
        for row in report["processes"]:
            earlier = rows.get(key := (report["machine"], row["pid"]))
            if not earlier or row["started_here"] > earlier["started_here"]:
                rows[key] = row | {"host": host, "machine": report["machine"], "newest": report["newest"]}
    order = {host: at for at, host in enumerate(reports)}
    return sorted(rows.values(), key=lambda row: (order[row["host"]], row["started"], row["pid"]))


def _meeting(trees: Iterable[list[Row]]) -> Iterator[tuple[str | None, list[Row]]]:
    """Trees that meet at one address are one job, unless a rank comes twice: then a later job took the address over."""
    by_address: dict[tuple[str | None, object], list[list[Row]]] = {}
    for tree in trees:
        address = next((row["rendezvous"] for row in tree if row["rendezvous"]), None)
        scope = id(tree) if not address else tree[0]["machine"] if _LOOPBACK.match(address) else None
        by_address.setdefault((address, scope), []).append(tree)
    for (address, _), together in by_address.items():
        job: list[list[Row]] = []
        taken: set[tuple[str, int]] = set()
        for tree in sorted(together, key=lambda tree: tree[0]["age_s"] or 0):
            ranks = {(row["role"], row["rank"]) for row in tree if row["rank"] is not None and row["role"] == "worker"}
            if ranks & taken:
                yield address, _in_order(job, together)
                job, taken = [], set()
            job.append(tree)
            taken |= ranks
        yield address, _in_order(job, together)


def _in_order(chosen: list[list[Row]], trees: list[list[Row]]) -> list[Row]:
    identities = set(map(id, chosen))
    return [row for tree in trees if id(tree) in identities for row in tree]


def _job(identity: object, run: str | None, reason: str, rows: list[Row]) -> StaleJob:
    listed = {(row["machine"], row["pid"]): row for row in rows}
    children: dict[int, list[Row]] = {}
    for row in rows:
        children.setdefault(id(listed.get((row["machine"], row["parent"]))), []).append(row)
    processes = []
    pending: list[tuple[Row, int, object]] = [(row, 0, None) for row in reversed(children.get(id(None), []))]
    while pending:
        row, depth, above = pending.pop()
        # A rank's children inherit its variables, and a launcher may have those of srun.
        own = None if row["launcher"] or not row["role"] else (row["role"], row["rank"])
        role, rank = own if own and own != above else ("launcher" if row["launcher"] else None, None)
        plain = {name: row[name] for name in StaleProcess.__annotations__.keys() - {"depth", "role", "rank"}}
        processes.append(StaleProcess(**plain, depth=depth, role=role, rank=rank))
        pending += [(child, depth + 1, own) for child in reversed(children.get(id(row), []))]
    size = next((row["world_size"] for row in rows if row["world_size"]), None)
    return StaleJob(hashlib.sha256(repr(identity).encode()).hexdigest()[:6], run, reason, size, tuple(processes))
