"""Having a live run's ranks sample their stacks, or begin or end a trace."""

import asyncio
import math

from rankwatch.backends.fleet import for_all
from rankwatch.backends.protocol.time_use import HostSample, TimeUse
from rankwatch.diagnosis.slow.report import SlowReport, compare
from rankwatch.errors import InputError, RankwatchError
from rankwatch.metrics.probe.records import Work
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun
from rankwatch.supervisor.loop import Supervisor

SHORTEST_S, LONGEST_S = 1, 300
_USUAL_S, _USUAL_STEPS, _LONGEST_USUAL_S = 5, 6, 60
_SPARE_S = 20


def _live_attempt(run: StoredRun, instead: str) -> Attempt:
    attempt = run.latest()
    if not attempt or attempt.end() or not attempt.has_started():
        raise InputError(f"Run {run.id} is not running. {instead}")
    if run.job.no_probe:
        raise InputError(f"Run {run.id} was launched with --no-probe, so its ranks cannot be asked.")
    return attempt


def _latest_work(supervisor: Supervisor) -> Work | None:
    probes = supervisor.index.attempts[-1].probes if supervisor.index.attempts else []
    return next(filter(None, (probe.latest(Work) for probe in probes)), None)


async def sample(supervisor: Supervisor, seconds: float | None) -> SlowReport:
    """Without `seconds`, for long enough to hold a few steps."""
    if seconds is not None and not SHORTEST_S <= seconds <= LONGEST_S:
        raise InputError(f"Sample for {SHORTEST_S} to {LONGEST_S} seconds, not {seconds:g}.")
    run = supervisor.run
    _live_attempt(run, "Only a live job can be sampled; the Imbalance tab shows how it stood at the end.")
    if run.job.no_stacks:
        raise InputError(f"Run {run.id} was launched with --no-stacks, so its ranks cannot be sampled.")
    await supervisor.until(lambda status: status.caught_up)
    attempt, work = run.attempt(), _latest_work(supervisor)
    length = seconds or min(_LONGEST_USUAL_S, max(_USUAL_S, math.ceil(_USUAL_STEPS * work.step_s) if work else 0))
    plan, fleet = attempt.plan, supervisor.fleet
    ranks = {at: [own.rank for own in plan.by_host[at] if own.role == "worker"] for at in plan.local_workers}
    replies = await for_all(
        list(ranks),
        lambda at: TimeUse(fleet, plan.hosts[at], length + _SPARE_S).sample(attempt.part(at), ranks[at], length),
    )
    hosts = [
        (plan.hosts[at].label, reply) for at, reply in zip(ranks, replies, strict=True) if isinstance(reply, HostSample)
    ]
    problems = [str(reply) for reply in replies if not isinstance(reply, HostSample)]
    if not any(host.ranks for _, host in hosts):
        raise RankwatchError(
            problems[0]
            if problems
            else "No rank gave a sample. One does once it has taken an optimizer step in PyTorch or MXNet. "
            f"If the job hangs, ask `rankwatch why {run.id}`."
        )
    return await asyncio.to_thread(compare, hosts, len(plan.workers), length, supervisor.status.slowdown)


async def set_tracing(supervisor: Supervisor, is_on: bool) -> None:
    run = supervisor.run
    _live_attempt(run, "To trace it from the start, launch it with --trace.")
    await supervisor.until(lambda status: status.caught_up)
    if is_on and not _latest_work(supervisor):
        raise RankwatchError("No rank has been seen to take steps in PyTorch or MXNet yet. Try again once one has.")
    attempt = run.attempt()
    hosts, parts = attempt.plan.hosts, list(attempt.plan.local_workers)
    replies = await for_all(parts, lambda at: TimeUse(supervisor.fleet, hosts[at]).set_tracing(attempt.part(at), is_on))
    problems = [str(reply) for reply in replies if reply is not None]
    if len(problems) < len(parts) and (is_on or not problems):
        run.note(
            "traced" if is_on else "untraced", f"The trace was {'started' if is_on else 'stopped'}.", attempt.number
        )
    if problems:
        raise RankwatchError("\n".join(["Not every host was told. Try again.", *problems]))
