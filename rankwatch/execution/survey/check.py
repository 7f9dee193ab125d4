"""Finding out what a job would meet on each host."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import environment
from rankwatch.execution.survey.access import Access
from rankwatch.execution.survey.rounds import Failure
from rankwatch.execution.survey.vitals import Vitals, read_vitals
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job

PEERS = 16  # Each host tries the first, where a job meets, and this many of those after itself.
_FEW = 8
_KNOCK_S = 2
_SSH_PORT = 22  # A refusal is an answer too.
_MARGIN_S = 0.7  # for the answer's way back


@dataclass(frozen=True)
class Python:
    name: str  # the word that found it
    path: str
    version: str
    frameworks: dict[str, str | None]  # with their versions
    dumps: bool  # whether it can dump its own stacks
    py_spy: bool
    conda: str | None


@dataclass(frozen=True)
class HostCheck:
    host: Host
    failure: Failure | None = None  # why nothing else is known
    vitals: Vitals | None = None
    folder: str | None = None
    python: Python | None = None
    python_problem: str | None = None
    interactive_python: Python | None = None
    may_trace: bool = False
    reaches: dict[str, bool] = field(default_factory=dict)  # by the labels of the hosts that it tried
    logout_warning: str | None = None

    @property
    def was_too_slow(self) -> bool:
        """Whether it logged in, and then its time ran out."""
        return "did not finish" in str(self.failure or self.python_problem)

    def error(self, job: Job) -> str | None:
        """Why this job could not start here. Without --cwd, the folder is only a guess, and decides nothing."""
        if self.failure:
            return str(self.failure)
        if job.cwd and self.folder is None:
            return f"no such folder: {job.cwd}"
        return self.python_problem


async def check(access: Access, job: Job, on_host: Callable[[HostCheck], None] = lambda _: None) -> list[HostCheck]:
    """The job gives the hosts, and cwd, setup and python. `on_host` hears of each at once, before it tries others."""
    identities = {host: asyncio.get_running_loop().create_future() for host in job.hosts}

    async def check_host(at: int, host: Host) -> HostCheck:
        found = HostCheck(host)

        async def examine(seconds: float) -> None:
            nonlocal found
            deadline = time.monotonic() + seconds - _MARGIN_S
            own = await access.fleet.call(host, "network.identity")
            if not identities[host].done():
                identities[host].set_result(own)
            peers = {peer: identities[peer] for peer in _peers(job.hosts, at)}
            knocking = asyncio.ensure_future(_knock_on_all(access, host, own, peers, deadline))
            try:
                on_host(found := await _look(access, job, host, max(0.1, deadline - time.monotonic())))
                found = replace(found, reaches=await knocking)
            finally:
                knocking.cancel()

        try:
            await access.ask(host, examine)
        except RankwatchError as error:
            on_host(found := HostCheck(host, Failure.of(error)))
        if not identities[host].done():
            identities[host].set_result(None)
        return found

    checks = await asyncio.gather(*(check_host(at, host) for at, host in enumerate(job.hosts)))
    slowed = _slowed_by_the_crowd(checks)
    for start in range(0, len(slowed), _FEW):
        few = slowed[start : start + _FEW]
        for at, again in zip(few, await asyncio.gather(*(check_host(at, job.hosts[at]) for at in few)), strict=True):
            checks[at] = again
        if all(checks[at].was_too_slow or checks[at].failure for at in few):
            break  # It was not the crowd.
    return checks


def _slowed_by_the_crowd(checks: Sequence[HostCheck]) -> list[int]:
    """Many hosts at once may slow each other, through the home folder or the jump host that they share."""
    slow = [at for at, found in enumerate(checks) if found.was_too_slow]
    silent = [at for at, found in enumerate(checks) if "no answer" in str(found.failure)]
    return slow + silent if slow and len(checks) > _FEW else []


async def _look(access: Access, job: Job, host: Host, seconds: float) -> HostCheck:
    call, names = access.fleet.call, [job.python] if job.python else ["python", "python3"]
    # Only then can the user be expecting the Python that they get when they log in.
    is_left_to_path = not (job.setup or job.conda or host.is_local or "/" in names[0])
    vitals, seen, interactive, logout_warning = await asyncio.gather(
        read_vitals(access.fleet, host),
        call(
            host,
            "interpreter.for_job",
            folders=environment.folders(job),
            setup=job.setup,
            conda=job.conda,
            names=names,
            seconds=seconds,
        ),
        call(host, "interpreter.for_person", names=names, seconds=seconds) if is_left_to_path else asyncio.sleep(0),
        call(host, "logind.outlive_login"),
    )
    python, interactive = (described and Python(**described) for described in (seen["python"], interactive))
    found = HostCheck(host, None, vitals, seen["folder"], python, seen["problem"], interactive, seen["may_trace"])
    return replace(found, logout_warning=logout_warning)


def _peers(hosts: Sequence[Host], at: int) -> list[Host]:
    indexes = {0, *((at + step) % len(hosts) for step in range(1, PEERS + 1))} - {at}
    return [hosts[index] for index in sorted(indexes)]


async def _knock_on_all(
    access: Access, host: Host, own: dict[str, Any], peers: Mapping[Host, Awaitable[Any]], deadline: float
) -> dict[str, bool]:
    """A peer that we could not ask for its addresses in time is left out."""

    async def knock(identity: Awaitable[Any]) -> bool | None:
        with contextlib.suppress(TimeoutError, RankwatchError):
            async with asyncio.timeout(deadline - time.monotonic()):
                if theirs := await asyncio.shield(identity):
                    return await _reaches(access, host, own, theirs)
        return None

    answers = await asyncio.gather(*map(knock, peers.values()))
    return {peer.label: answer for peer, answer in zip(peers, answers, strict=True) if answer is not None}


async def _reaches(access: Access, host: Host, own: dict[str, Any], theirs: dict[str, Any]) -> bool:
    if own["stack"] == theirs["stack"]:
        return True
    # A bridge such as docker0 has one address on every host, where it answers for the wrong machine.
    addresses = [address for address in theirs["addresses"] if address not in own["addresses"]]
    routes = await access.fleet.call(host, "network.routes", addresses=addresses, port=_SSH_PORT, timeout=_KNOCK_S)
    return any(route["answers"] for route in routes.values())
