"""Ending processes, and confirming that they are gone."""

import asyncio
import contextlib
import signal
from weakref import WeakSet

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.link import Link, NodeError
from rankwatch.backends.protocol.ending import Ending, Killed, Survivor
from rankwatch.backends.protocol.facts import Mark
from rankwatch.backends.transport import HostError
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.hosts.host import Host
from rankwatch.job.plan import Process
from rankwatch.store.attempt import Attempt, Cleanup, End
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.structs import replace

_MARKS = {RunState.KILLED: Mark.KILL, RunState.TIMED_OUT: Mark.TIMEOUT}
_BEYOND_GRACE_S = 30
_LAUNCH_WAIT_S = 10
_warm: WeakSet[Link] = WeakSet()


async def get_ready_to_kill(attempt: Attempt, fleet: Fleet) -> bool:
    """Open the links and load the agents, so that a kill is instant. False if a login needs more than we have."""

    async def warm_up(host: Host) -> None:
        if (link := await fleet.link(host)) not in _warm:
            await Ending(fleet, host).warm_up()
            _warm.add(link)

    results = await for_all(attempt.plan.hosts, warm_up)
    return not any(isinstance(result, HostError) and result.cause != "unreachable" for result in results)


async def kill_run(run: StoredRun, fleet: Fleet, grace: float | None = None) -> list[str]:
    """End the run for good. Returns what survives or could not be reached; nothing when the kill is confirmed."""
    # The nodes' marks record the kill even when our own disk is full.
    with contextlib.suppress(OSError):
        run.set_killed(True)
        if (latest := run.latest()) and not latest.end():
            run.note("kill", "Kill requested.", latest.number)
    problems = await end_attempts(
        run, fleet, End(RunState.KILLED, "It was killed on request.", grace=grace), run.attempts()
    )
    # A launch that is under way sees the kill and undoes itself.
    for _ in range(_LAUNCH_WAIT_S * 20):
        if not run.lock("launch").is_held():
            return problems
        await asyncio.sleep(0.05)
    return [*problems, "a launch of the run is still under way, and has not seen the kill"]


async def end_attempts(run: StoredRun, fleet: Fleet, end: End, attempts: list[Attempt]) -> list[str]:
    """End attempts on the user's word. Returns the problems, as `kill_run` does."""
    busy = run.lock("killing")  # While this is held the supervisor sends no second TERM.
    try:
        with contextlib.suppress(OSError):
            busy.take()
            for attempt in attempts:
                attempt.conclude(end)
        unconfirmed = [attempt for attempt in attempts if not attempt.is_confirmed_gone()]
        cleanups = await asyncio.gather(*(end_attempt(run, attempt, fleet, end) for attempt in unconfirmed))
    finally:
        busy.release()
    return [problem for cleanup in cleanups for problem in cleanup.problems()]


async def end_attempt(
    run: StoredRun, attempt: Attempt, fleet: Fleet, end: End | None = None, only_connected: bool = False
) -> Cleanup:
    """End whatever is left of an attempt on all its hosts at once, and store what was seen."""
    end = end or attempt.end()
    assert end, "the end is recorded first"
    grace = run.job.grace if end.grace is None else end.grace
    hosts = attempt.plan.hosts

    async def kill_part(index: int) -> Killed:
        if only_connected and not fleet.is_connected(hosts[index]):
            return Killed()
        ending = Ending(fleet, hosts[index], wait_s=grace + _BEYOND_GRACE_S)
        wants_evidence = end.state == RunState.KILLED and not end.diagnosis
        return await ending.kill(attempt.part(index), _MARKS.get(end.state, Mark.CLEANUP), grace, None, wants_evidence)

    replies = await for_all(range(len(hosts)), kill_part)
    earlier = attempt.cleanup()  # Read only now: a kill from another machine may have been confirmed meanwhile.
    cleanup = Cleanup(earlier.facts if earlier else [None] * len(hosts))
    assumed, doubted = attempt.assumed_gone(), []
    for index, (host, reply) in enumerate(zip(hosts, replies, strict=True)):
        error = reply if isinstance(reply, RankwatchError) else _doubt(host, reply)
        if isinstance(reply, Killed):
            cleanup.facts[index] = reply.facts
            cleanup.survivors.extend(_survivors(host, reply))
        elif not attempt.ready() or (earlier and earlier.has_confirmed(host.label)):
            continue
        if error and host.label not in assumed:
            cleanup.unreachable[host.label] = str(error)
            if isinstance(error, NodeError):
                doubted.append(host.label)
    evidence = [reply.evidence if isinstance(reply, Killed) else None for reply in replies]
    with contextlib.suppress(OSError):
        if doubted != attempt.doubted():
            attempt.write("doubted", doubted)
        attempt.write("cleanup", cleanup)
        if any(evidence) and not earlier:
            attempt.write("before-kill", evidence)
    return cleanup


def _doubt(host: Host, reply: Killed) -> NodeError | None:
    return NodeError(host, reply.doubt) if reply.doubt else None


def _survivors(host: Host, reply: Killed) -> list[Survivor]:
    return [replace(survivor, host=host.label) for survivor in reply.survivors]


def assume_gone(run: StoredRun, label: str) -> None:
    """Take the user's word that nothing of the run's attempts so far is left on a host."""
    labels = sorted({host.label for attempt in run.attempts() for host in attempt.plan.hosts})
    if label not in labels:
        raise InputError(f"Run {run.id} has no host {label!r}. Its hosts are {', '.join(labels)}.")
    for attempt in run.attempts():
        is_there = any(host.label == label for host in attempt.plan.hosts)
        is_confirmed = (cleanup := attempt.cleanup()) and cleanup.has_confirmed(label)
        if is_there and not is_confirmed:
            attempt.write("assumed-gone", sorted({*attempt.assumed_gone(), label}))
            run.note("kill", f"Its processes on {label} are assumed to be gone, on request.", attempt.number)


async def kill_process(run: StoredRun, fleet: Fleet, process: Process, grace: float | None = None) -> list[str]:
    """End one process of the latest attempt, with all that it started. Returns the problems, as `kill_run` does."""
    attempt = run.attempt()
    host = attempt.plan.hosts[process.host]
    grace = run.job.grace if grace is None else grace
    run.note("kill", f"Kill requested for {process.name} on {host.label}.", attempt.number)
    try:
        ending = Ending(fleet, host, wait_s=grace + _BEYOND_GRACE_S)
        reply = await ending.kill(attempt.part(process.host), Mark.KILL, grace, process.key, evidence=True)
    except RankwatchError as error:
        return Cleanup([], unreachable={host.label: str(error)}).problems()
    survivors = _survivors(host, reply)
    return Cleanup([], survivors, {host.label: str(doubt)} if (doubt := _doubt(host, reply)) else {}).problems()


def signal_name(text: str) -> str:
    """SIGUSR1 for usr1, SIGUSR1 or 10. A number means what it does on this machine."""
    names = list(signal.Signals.__members__)
    name = "SIG" + text.upper().removeprefix("SIG")
    if text.isdecimal() and int(text) in list(signal.Signals):
        name = signal.Signals(int(text)).name
    if name not in names:
        raise InputError(f"There is no signal {text!r}.{did_you_mean(name, names)} Give a name such as USR1.")
    return name


async def send_signal(run: StoredRun, fleet: Fleet, name: str, processes: list[Process]) -> list[str]:
    """Signal processes of the latest attempt. Returns a line for each that did not get it."""
    attempt = run.attempt()

    async def send(process: Process) -> None:
        host, part = attempt.plan.hosts[process.host], attempt.part(process.host)
        if await Ending(fleet, host).send(part, process.key, name) is None:
            raise RankwatchError(f"{process.name} on {host.label} has ended.")

    problems = [str(error) for error in await for_all(processes, send) if error]
    whom = processes[0].name if len(processes) == 1 else "all ranks"
    run.note("signal", f"{name} did not reach {whom}." if problems else f"{name} sent to {whom}.", attempt.number)
    return problems
