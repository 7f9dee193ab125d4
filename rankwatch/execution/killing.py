"""Ending processes, and confirming that they are gone."""

import asyncio
import contextlib
import signal
from dataclasses import asdict
from typing import Any
from weakref import WeakSet

from rankwatch.backends.fleet import Fleet, each
from rankwatch.backends.link import Link, NodeError
from rankwatch.backends.transport import HostError
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.hosts.host import Host
from rankwatch.job.plan import Process
from rankwatch.store.attempt import Attempt, Cleanup, End
from rankwatch.store.run import StoredRun

_MARKS = {"killed": "kill", "timed-out": "timeout"}
_BEYOND_GRACE_S = 30
_LAUNCH_WAIT_S = 10
_warm: WeakSet[Link] = WeakSet()


async def get_ready_to_kill(attempt: Attempt, fleet: Fleet) -> bool:
    """Open the links and load the agents, so that a kill is instant. False if a login needs more than we have."""

    async def warm_up(host: Host) -> None:
        if (link := await fleet.link(host)) not in _warm:
            await link.call("ending.warm_up")
            _warm.add(link)

    results = await each(attempt.plan.hosts, warm_up)
    return not any(isinstance(result, HostError) and result.cause != "unreachable" for result in results)


async def kill_run(run: StoredRun, fleet: Fleet, grace: float | None = None) -> list[str]:
    """End the run for good. Returns what survives or could not be reached; nothing when the kill is confirmed."""
    # The nodes' marks record the kill even when our own disk is full.
    with contextlib.suppress(OSError):
        run.set_killed(True)
        if (latest := run.latest()) and not latest.end():
            run.note("kill", "Kill requested.", latest.number)
    problems = await end_attempts(run, fleet, End("killed", "It was killed on request.", grace=grace), run.attempts())
    # A launch that is under way sees the kill and undoes itself.
    for _ in range(_LAUNCH_WAIT_S * 20):
        if not run.lock("launch").is_held():
            return problems
        await asyncio.sleep(0.05)
    return [*problems, "a launch of the run is still under way, and has not seen the kill"]


async def end_attempts(run: StoredRun, fleet: Fleet, end: End, attempts: list[Attempt]) -> list[str]:
    """End attempts on the user's word. Returns the problems, as `kill_run` does."""
    busy = run.lock("killing")  # While this is held the controller sends no second TERM.
    try:
        with contextlib.suppress(OSError):
            busy.take()
            for attempt in attempts:
                attempt.conclude(end)
        unconfirmed = [each for each in attempts if not each.is_confirmed_gone()]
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

    async def kill_part(index: int) -> Any:
        if only_connected and not fleet.is_connected(hosts[index]):
            return {"facts": None, "survivors": []}
        return await fleet.call(
            hosts[index],
            "ending.kill",
            wait_s=grace + _BEYOND_GRACE_S,
            part=attempt.part(index),
            reason=_MARKS.get(end.state, "cleanup"),
            grace=grace,
            evidence=end.state == "killed" and not end.diagnosis,
        )

    replies = await each(range(len(hosts)), kill_part)
    earlier = attempt.cleanup()  # Read only now: a kill from another machine may have been confirmed meanwhile.
    cleanup = Cleanup(earlier.facts if earlier else [None] * len(hosts))
    assumed, doubted = attempt.assumed_gone(), []
    for index, (host, reply) in enumerate(zip(hosts, replies, strict=True)):
        error = reply if isinstance(reply, RankwatchError) else _doubt(host, reply)
        if not isinstance(reply, RankwatchError):
            cleanup.facts[index] = reply["facts"]
            cleanup.survivors.extend(dict(survivor, host=host.label) for survivor in reply["survivors"])
        elif not attempt.ready() or (earlier and earlier.has_confirmed(host.label)):
            continue
        if error and host.label not in assumed:
            cleanup.unreachable[host.label] = str(error)
            if isinstance(error, NodeError):
                doubted.append(host.label)
    evidence = [None if isinstance(reply, RankwatchError) else reply.get("evidence") for reply in replies]
    with contextlib.suppress(OSError):
        if doubted != attempt.doubted():
            attempt.write("doubted", doubted)
        attempt.write("cleanup", asdict(cleanup))
        if any(evidence) and not earlier:
            attempt.write("before-kill", evidence)
    return cleanup


def _doubt(host: Host, reply: dict[str, Any]) -> NodeError | None:
    """What a host that has ended its processes still cannot vouch for, such as a container."""
    return NodeError(host, reply["doubt"]) if reply.get("doubt") else None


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
        reply = await fleet.call(
            host,
            "ending.kill",
            wait_s=grace + _BEYOND_GRACE_S,
            part=attempt.part(process.host),
            reason="kill",
            grace=grace,
            key=process.key,
            evidence=True,
        )
    except RankwatchError as error:
        return Cleanup([], unreachable={host.label: str(error)}).problems()
    survivors = [dict(survivor, host=host.label) for survivor in reply["survivors"]]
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
        if await fleet.call(host, "ending.send", part=part, key=process.key, name=name) is None:
            raise RankwatchError(f"{process.name} on {host.label} has ended.")

    problems = [str(error) for error in await each(processes, send) if error]
    whom = processes[0].name if len(processes) == 1 else "all ranks"
    run.note("signal", f"{name} did not reach {whom}." if problems else f"{name} sent to {whom}.", attempt.number)
    return problems
