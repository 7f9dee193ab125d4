"""Finding out what a job would meet on each host."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec import Struct

from rankwatch.backends.protocol.interpreter import Interpreter, Logind, Python
from rankwatch.backends.protocol.network import Network, NetworkIdentity
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import environment
from rankwatch.execution.survey.connections import Connections, TooSlow
from rankwatch.execution.survey.rounds import Failure
from rankwatch.execution.survey.vitals import Vitals, read_vitals
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.structs import replace

PEERS = 16  # Each host tries the first, where a job meets, and this many of those after itself.
_RETRIED_AT_ONCE = 8
_REACH_S = 2
_SSH_PORT = 22  # A refusal is an answer too.
_MARGIN_S = 0.7  # for the answer's way back


class HostCheck(Struct, frozen=True):
    host: Host
    failure: Failure | None = None  # why nothing else is known
    vitals: Vitals | None = None
    folder: str | None = None
    python: Python | None = None
    python_problem: str | None = None
    interactive_python: Python | None = None
    may_trace: bool = False
    reaches: dict[str, bool] = {}  # by the labels of the hosts that it tried
    logout_warning: str | None = None
    setup_problem: str | None = None  # of --setup or --conda; Python was then not tried
    was_too_slow: bool = False  # it logged in, and then its time ran out

    @property
    def is_silent(self) -> bool:
        return self.failure is not None and self.failure.cause == "unreachable" and not self.was_too_slow

    def error(self, job: Job) -> str | None:
        """Why this job could not start here. Without --cwd, the folder is only a guess, and decides nothing."""
        if self.failure:
            return str(self.failure)
        if job.cwd and self.folder is None:
            return f"no such folder: {job.cwd}"
        return self.setup_problem or self.python_problem


async def check(
    connections: Connections, job: Job, on_host: Callable[[HostCheck], None] = lambda _: None
) -> list[HostCheck]:
    """The job gives the hosts, and cwd, setup and python. `on_host` hears of each at once, before it tries others."""
    identities = {host: asyncio.get_running_loop().create_future() for host in job.hosts}

    async def check_host(at: int, host: Host) -> HostCheck:
        found = HostCheck(host)

        async def examine(seconds: float) -> None:
            nonlocal found
            deadline = time.monotonic() + seconds - _MARGIN_S
            own = await Network(connections.fleet, host).identity()
            if not identities[host].done():
                identities[host].set_result(own)
            peers = {peer: identities[peer] for peer in _peers(job.hosts, at)}
            reaching = asyncio.ensure_future(_try_peers(connections, host, own, peers, deadline))
            try:
                on_host(found := await _look(connections, job, host, max(0.1, deadline - time.monotonic())))
                found = replace(found, reaches=await reaching)
            finally:
                reaching.cancel()

        try:
            await connections.ask(host, examine)
        except RankwatchError as error:
            on_host(found := HostCheck(host, Failure.of(error), was_too_slow=isinstance(error, TooSlow)))
        if not identities[host].done():
            identities[host].set_result(None)
        return found

    checks = await asyncio.gather(*(check_host(at, host) for at, host in enumerate(job.hosts)))
    slowed = _worth_retrying(checks)
    for start in range(0, len(slowed), _RETRIED_AT_ONCE):
        few = slowed[start : start + _RETRIED_AT_ONCE]
        for at, again in zip(few, await asyncio.gather(*(check_host(at, job.hosts[at]) for at in few)), strict=True):
            checks[at] = again
        if all(checks[at].was_too_slow or checks[at].failure for at in few):
            break  # They are slow on their own too.
    return checks


def _worth_retrying(checks: Sequence[HostCheck]) -> list[int]:
    """Many hosts at once may slow each other, through the home folder or the jump host that they share."""
    slow = [at for at, found in enumerate(checks) if found.was_too_slow]
    silent = [at for at, found in enumerate(checks) if found.is_silent]
    return slow + silent if slow and len(checks) > _RETRIED_AT_ONCE else []


async def _look(connections: Connections, job: Job, host: Host, seconds: float) -> HostCheck:
    fleet, names = connections.fleet, [job.python] if job.python else ["python", "python3"]
    interpreter = Interpreter(fleet, host)
    # Only then can the user be expecting the Python that they get when they log in.
    is_left_to_path = not (job.setup or job.conda or host.is_local or "/" in names[0])
    vitals, seen, interactive, logout_warning = await asyncio.gather(
        read_vitals(fleet, host),
        interpreter.for_job(environment.folders(job), job.setup, names, seconds, job.conda),
        interpreter.for_person(names, seconds) if is_left_to_path else asyncio.sleep(0),
        Logind(fleet, host).outlive_login(),
    )
    return HostCheck(
        host,
        vitals=vitals,
        folder=seen.folder,
        python=seen.python,
        python_problem=None if seen.setup_failed else seen.problem,
        setup_problem=seen.problem if seen.setup_failed else None,
        interactive_python=interactive,
        may_trace=seen.may_trace,
        logout_warning=logout_warning,
        was_too_slow=seen.timed_out,
    )


def _peers(hosts: Sequence[Host], at: int) -> list[Host]:
    indexes = {0, *((at + step) % len(hosts) for step in range(1, PEERS + 1))} - {at}
    return [hosts[index] for index in sorted(indexes)]


async def _try_peers(
    connections: Connections,
    host: Host,
    own: NetworkIdentity,
    peers: Mapping[Host, Awaitable[NetworkIdentity | None]],
    deadline: float,
) -> dict[str, bool]:
    """A peer that we could not ask for its addresses in time is left out."""

    async def try_peer(identity: Awaitable[NetworkIdentity | None]) -> bool | None:
        with contextlib.suppress(TimeoutError, RankwatchError):
            async with asyncio.timeout(deadline - time.monotonic()):
                if theirs := await asyncio.shield(identity):
                    return await _reaches(connections, host, own, theirs)
        return None

    answers = await asyncio.gather(*map(try_peer, peers.values()))
    return {peer.label: answer for peer, answer in zip(peers, answers, strict=True) if answer is not None}


async def _reaches(connections: Connections, host: Host, own: NetworkIdentity, theirs: NetworkIdentity) -> bool:
    if own.stack == theirs.stack:
        return True
    routes = await Network(connections.fleet, host).routes(addresses_to_try(own, theirs), _SSH_PORT, _REACH_S)
    return any(route.answers for route in routes.values())


def addresses_to_try(own: NetworkIdentity, theirs: NetworkIdentity) -> tuple[str, ...]:
    """A bridge such as docker0 has one address on every host, where it answers for the wrong machine."""
    return tuple(address for address in theirs.addresses if address not in own.addresses)
