"""One test of hosts: rounds of pairs, then each host alone. Whatever looks poor is measured once more."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.link import NodeError
from rankwatch.backends.protocol.load_test import Load
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import environment
from rankwatch.execution.load_test import verdict
from rankwatch.execution.load_test.all_reduce import AllReduce
from rankwatch.execution.load_test.hosts import Participant
from rankwatch.execution.load_test.pairing import Pair, into_rounds, round_robin
from rankwatch.execution.load_test.results import HostFigures, LinkFigures, LoadReport
from rankwatch.execution.survey.connections import Connections
from rankwatch.execution.survey.rounds import Failure
from rankwatch.job.job import Job
from rankwatch.structs import replace

Progress = Callable[[str, LoadReport], None]
_ROUNDS, _ALL_REDUCE_ROUNDS = 7, 3  # Seven rounds cover all pairs of eight hosts.
_TRANSFER_S, _CPU_S, _DISK_S = 0.4, 0.5, 1.0
_ANSWER_S, _CLOSE_S = 30, 3
_RETRY_BATCHES = 4


async def load_test(
    connections: Connections,
    participants: Sequence[Participant],
    job: Job,
    all_reduce: bool = False,
    progress: Progress = lambda *_: None,
) -> LoadReport:
    """The job gives cwd, setup, conda and python. `progress` gets each step's name, and the figures so far."""
    test = _Test(connections.fleet, participants, job, progress)
    await test.network()
    await test.cpus_and_disks()
    if all_reduce:
        await test.all_reduces()
    report = test.report()
    notes = test.notes
    if len({member.stack for member in participants if test.is_up(member.host.label)}) < 3:
        notes.append("It takes three machines to tell a slow host from its partner.")
    return replace(report, suspects=verdict.find_suspects(report.links, report.hosts), notes=tuple(notes))


class _Test:
    def __init__(self, fleet: Fleet, participants: Sequence[Participant], job: Job, progress: Progress) -> None:
        self.notes: list[str] = []
        self._fleet, self._job, self._progress = fleet, job, progress
        self._members = {member.host.label: member for member in participants}
        self._hosts = {name: HostFigures(name, one.address, error=one.error) for name, one in self._members.items()}
        self._links: dict[Pair, LinkFigures] = {}
        self._token = secrets.token_hex(16)
        self._ports: dict[str, int] = {}

    def is_up(self, *names: str) -> bool:
        return not any(self._hosts[name].error for name in names)

    def report(self) -> LoadReport:
        """A host that was lost takes its links along, so that they count against no partner."""
        order = {name: at for at, name in enumerate(self._hosts)}
        pairs = sorted(self._links, key=lambda pair: (order[pair[0]], order[pair[1]]))
        return LoadReport(tuple(self._links[pair] for pair in pairs if self.is_up(*pair)), tuple(self._hosts.values()))

    async def network(self) -> None:
        async def both_ways(first: str, second: str) -> None:
            await self._transfer(first, second)
            await self._transfer(second, first)

        try:
            await asyncio.gather(*map(self._listen, self._up()))
            await self._in_rounds("network", round_robin(self._up(), _ROUNDS), both_ways)
            poor = self._poor_pairs(verdict.THROUGHPUT) + self._poor_pairs(verdict.LATENCY)
            await self._in_rounds("poor links again", into_rounds(dict.fromkeys(poor)), self._transfer)
        finally:
            listening = [member.host for member in self._members.values() if self._fleet.is_connected(member.host)]
            await for_all(listening, lambda host: Load(self._fleet, host, _CLOSE_S).close(self._token))

    async def cpus_and_disks(self) -> None:
        for measure, take in ((verdict.CPU, self._cpu), (verdict.DISK, self._disk)):
            self._progress(measure.name, self.report())
            await asyncio.gather(*map(take, self._up()))
            # A few at a time, since hosts may share a machine or a file server.
            poor = [host.name for host in measure.poor(self.report().hosts) if not host.error]
            for batch in range(_RETRY_BATCHES):
                await asyncio.gather(*map(take, poor[batch::_RETRY_BATCHES]))

    async def all_reduces(self) -> None:
        async def time_pair(first: str, second: str) -> None:
            try:
                backend, rate = await timer.between(self._members[first], self._members[second])
                error, gb_per_s = None, rate / 1e9
            except RankwatchError as failure:
                backend, error, gb_per_s = None, str(failure), None
            for pair in ((first, second), (second, first)):
                link = self._link(*pair)
                if link.all_reduce_gb_per_s is None or (gb_per_s or 0) > link.all_reduce_gb_per_s:
                    self._links[pair] = replace(
                        link, all_reduce_gb_per_s=gb_per_s, all_reduce_backend=backend, all_reduce_error=error
                    )

        self._progress("looking for PyTorch", self.report())
        timer = AllReduce(self._fleet, self._job)
        able, notes = await timer.find_torch([self._members[name].host for name in self._up()])
        self.notes += notes
        await self._in_rounds("all-reduce", round_robin(able, _ALL_REDUCE_ROUNDS), time_pair)
        poor = [pair for pair in self._poor_pairs(verdict.ALL_REDUCE) if pair[0] < pair[1]]
        await self._in_rounds("poor all-reduces again", into_rounds(poor), time_pair)

    async def _in_rounds(
        self, what: str, rounds: list[list[Pair]], take: Callable[[str, str], Awaitable[None]]
    ) -> None:
        for number, pairs in enumerate(rounds, 1):
            self._progress(f"{what}: round {number} of {len(rounds)}", self.report())
            await asyncio.gather(*(take(*pair) for pair in pairs if self.is_up(*pair)))

    async def _listen(self, name: str) -> None:
        with self._losing(name):
            self._ports[name] = await self._load(name).listen(self._token, self._hosts[name].address or "")

    async def _transfer(self, sender: str, receiver: str) -> None:
        """Of two tries, the better figures stand."""
        link, address = self._link(sender, receiver), self._hosts[sender].address or ""
        with self._losing(receiver):
            try:
                seen = await self._load(receiver).receive(self._token, address, self._ports[sender], _TRANSFER_S)
            except NodeError as refusal:
                link = replace(link, error=refusal.detail) if link.gb_per_s is None else link
            else:
                latency_ms = min(seen.latency_s * 1e3, link.latency_ms or seen.latency_s * 1e3)
                link = replace(
                    link, gb_per_s=max(seen.rate / 1e9, link.gb_per_s or 0), latency_ms=latency_ms, error=None
                )
            self._links[sender, receiver] = link

    async def _cpu(self, name: str) -> None:
        host = self._hosts[name]
        with self._losing(name):
            rate = await self._load(name).cpu(_CPU_S)
            self._hosts[name] = replace(host, cpu_mb_per_s=max(rate / 1e6, host.cpu_mb_per_s or 0))

    async def _disk(self, name: str) -> None:
        host, folders = self._hosts[name], environment.folders(self._job) if self._job.cwd else []
        with self._losing(name):
            try:
                rate = await self._load(name).disk(folders, _DISK_S)
            except NodeError as refusal:
                self._hosts[name] = replace(host, disk_mb_per_s=None, disk_error=refusal.detail)
            else:
                best = max(rate / 1e6, host.disk_mb_per_s or 0)
                self._hosts[name] = replace(host, disk_mb_per_s=best, disk_error=None)

    @contextlib.contextmanager
    def _losing(self, name: str) -> Iterator[None]:
        """A host that fails here takes no further part, so that later rounds do not wait for it."""
        try:
            yield
        except RankwatchError as error:
            self._hosts[name] = replace(self._hosts[name], error=str(Failure.of(error)))

    def _up(self) -> list[str]:
        return list(filter(self.is_up, self._hosts))

    def _load(self, name: str) -> Load:
        return Load(self._fleet, self._members[name].host, _ANSWER_S)

    def _link(self, sender: str, receiver: str) -> LinkFigures:
        same_machine = self._members[sender].stack == self._members[receiver].stack
        return self._links.get((sender, receiver)) or LinkFigures(sender, receiver, same_machine=same_machine)

    def _poor_pairs(self, measure: verdict.Measure[LinkFigures]) -> list[Pair]:
        return [(link.sender, link.receiver) for link in measure.poor(verdict.comparable(self.report().links))]
