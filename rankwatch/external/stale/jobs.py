"""Grouping the leftover processes that hosts report into jobs."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from rankwatch.backends.protocol.stale import Census, ListedProcess, Target
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.text import plural

_LOOPBACK = re.compile(r"(?:localhost|127\.[\d.]+|::1|0\.0\.0\.0):")


class StaleProcess(Struct, frozen=True):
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


class StaleJob(Struct, frozen=True):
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


def identities(processes: list[StaleProcess]) -> list[Target]:
    return [(process.pid, process.started) for process in processes]


class _Row(ListedProcess, frozen=True, kw_only=True):
    """A listed process, with what its census says of the host."""

    host: Host
    machine: str
    newest: float


def group_jobs(censuses: Mapping[Host, Census], match: str | None, with_live: bool = False) -> list[StaleJob]:
    """Rankwatch's attempts first, then other jobs. An attempt that is live on any host counts as live."""
    live = {attempt for census in censuses.values() for attempt in census.live}
    attempts: dict[tuple[str, ...], list[_Row]] = {}
    trees: dict[tuple[str, int | None], list[_Row]] = {}
    for row in _distinct(censuses):
        if row.attempt is None:
            trees.setdefault((row.machine, row.top), []).append(row)
        elif row.attempt and (with_live or row.attempt not in live):
            attempts.setdefault(row.attempt, []).append(row)
    jobs = []
    for attempt, rows in sorted(attempts.items()):
        which = f"attempt {attempt[1]} of run {attempt[0]}"
        reason = f"{which}, which is live" if attempt in live else f"left by {which}, {rows[0].ending}"
        if any(row.matches for row in rows):
            jobs.append(_job(attempt, attempt[0], reason, rows))
    for address, rows in _by_rendezvous(trees.values()):
        # The id is not made from the address, since the next job may use that again.
        first = min((row.machine, row.started, row.pid) for row in rows)
        jobs.append(_job(first, None, f"matches {match}" + (f"; meets at {address}" if address else ""), rows))
    return jobs


def _distinct(censuses: Mapping[Host, Census]) -> list[_Row]:
    """Two names may be one machine. A process goes under the name that it was started through, else the first."""
    rows: dict[tuple[str, int], _Row] = {}
    for host, census in censuses.items():
        for process in census.processes:
            earlier = rows.get(key := (census.machine, process.pid))
            if not earlier or process.started_here > earlier.started_here:
                rows[key] = _Row(**asdict(process), host=host, machine=census.machine, newest=census.newest)
    order = {host: at for at, host in enumerate(censuses)}
    return sorted(rows.values(), key=lambda row: (order[row.host], row.started, row.pid))


def _by_rendezvous(trees: Iterable[list[_Row]]) -> Iterator[tuple[str | None, list[_Row]]]:
    """Trees that meet at one address are one job, unless a rank comes twice: then a later job took the address over."""
    by_address: dict[tuple[str | None, object], list[list[_Row]]] = {}
    for tree in trees:
        address = next((row.rendezvous for row in tree if row.rendezvous), None)
        # A loopback address joins only one machine's trees, and a tree with no address stands alone.
        scope = id(tree) if not address else tree[0].machine if _LOOPBACK.match(address) else None
        by_address.setdefault((address, scope), []).append(tree)
    for (address, _), together in by_address.items():
        job: list[int] = []
        taken: set[int] = set()
        for at in sorted(range(len(together)), key=lambda at: together[at][0].age_s or 0):
            ranks = {row.rank for row in together[at] if row.rank is not None and row.role == "worker"}
            if ranks & taken:
                yield address, [row for member in sorted(job) for row in together[member]]
                job, taken = [], set()
            job.append(at)
            taken |= ranks
        yield address, [row for member in sorted(job) for row in together[member]]


def _job(identity: object, run: str | None, reason: str, rows: list[_Row]) -> StaleJob:
    listed = {(row.machine, row.pid) for row in rows}
    children: dict[tuple[str, int] | None, list[_Row]] = {}
    for row in rows:
        parent = (row.machine, row.parent)
        children.setdefault(parent if parent in listed else None, []).append(row)
    processes = []
    pending: list[tuple[_Row, int, object]] = [(row, 0, None) for row in reversed(children.get(None, []))]
    while pending:
        row, depth, above = pending.pop()
        # A rank's children inherit its variables, and a launcher may have those of srun.
        own = None if row.launcher or not row.role else (row.role, row.rank)
        role, rank = own if own and own != above else ("launcher" if row.launcher else None, None)
        plain = {name: getattr(row, name) for name in StaleProcess.__annotations__.keys() - {"depth", "role", "rank"}}
        processes.append(StaleProcess(**plain, depth=depth, role=role, rank=rank))
        pending += [(child, depth + 1, own) for child in reversed(children.get((row.machine, row.pid), []))]
    size = next((row.world_size for row in rows if row.world_size), None)
    return StaleJob(hashlib.sha256(repr(identity).encode()).hexdigest()[:6], run, reason, size, tuple(processes))
