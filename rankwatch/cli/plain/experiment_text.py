"""Experiments, in plain lines."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from rankwatch.api.experiments import (
    AsyncExperiments,
    ExperimentStatus,
    StageState,
    command_for,
    how_to_resume,
    ranked,
    varying,
)
from rankwatch.api.results import RunState
from rankwatch.api.unsupervised import Unsupervised
from rankwatch.api.workflows import CUT_SHORT, RESUMABLE, WorkflowState, state_word
from rankwatch.cli import output
from rankwatch.cli.plain import run_text
from rankwatch.text import duration, number

_POLL_S, _FIGURES_S = 0.1, 30


async def narrate(experiments: AsyncExperiments) -> None:
    """Tell each stage as it starts and ends, until all have finished."""
    told: dict[tuple[str, str], str] = {}
    figures_at = time.monotonic()
    while True:
        await experiments.attach()
        statuses = await asyncio.to_thread(experiments.statuses)
        if is_due := time.monotonic() - figures_at > _FIGURES_S:
            figures_at = time.monotonic()
        for status in statuses:
            name = f"{status.id}  " if len(statuses) > 1 else ""
            for topic, text in _news(status, is_due):
                if told.get((status.key, topic)) != text:
                    told[status.key, topic] = text
                    output.say(f"{time.strftime('%H:%M:%S')}  {name}{text}")
        if not (live := sum(not status.finished for status in statuses)):
            return
        await asyncio.sleep(_POLL_S * live)


def _news(status: ExperimentStatus, with_figures: bool) -> Iterator[tuple[str, str]]:
    for stage in status.stages:
        if stage.name in status.chosen and stage.state not in (StageState.WAITING, StageState.SKIPPED):
            run = stage.run
            if stage.state != StageState.RUNNING:
                yield stage.name, "\n".join(filter(None, [f"{stage.name} {stage.state}", stage.note]))
            elif run and run.hosts and not run.ended:
                hosts = ",".join(host.name for host in run.hosts[:4]) + (",..." if len(run.hosts) > 4 else "")
                yield stage.name, f"{stage.name} {run.state} on {hosts}, as run {run.id}"
                if with_figures and (figures := run_text.figures(run)):
                    yield "figures", f"{stage.name}  {figures}"
    if status.state == WorkflowState.PICKING:
        yield "", how_to_pick(status)
    elif status.reason and not status.finished:
        yield "", status.reason


def how_to_pick(status: ExperimentStatus) -> str:
    lines = [f"  step {one.step}  {status.by} {number(one.value)}  {one.path}" for one in status.pickable()[:10]]
    return "\n".join([f"Pick a snapshot with {command_for(status.label, '--pick STEP')}. The best are:", *lines])


def print_experiments(statuses: Sequence[ExperimentStatus], as_group: bool, as_json: bool) -> None:
    if as_json:
        output.print_json(
            {"experiments": [v.to_json() for v in ranked(statuses)]} if as_group else statuses[0].to_json()
        )
    elif as_group:
        groups = list(dict.fromkeys(status.group for status in statuses))
        for group in groups:
            output.show(group if group == groups[0] else f"\n{group}")
            _print_group([status for status in statuses if status.group == group])
    else:
        _print_one(statuses[0])


def _print_group(statuses: Sequence[ExperimentStatus]) -> None:
    statuses, keys = ranked(statuses), varying(statuses)
    rows = [
        [
            place if status.best_value is not None else None,
            status.id,
            state_word(status.state)
            + (f" ({status.current.name})" if status.current and status.state != WorkflowState.WAITING else ""),
            status.host,
            number(status.best_value) + (f" ({status.by})" if status.best and status.by != statuses[0].by else ""),
            status.best.step if status.best else None,
            *map(status.parameters.get, keys),
        ]
        for place, status in enumerate(statuses, 1)
    ]
    output.show_table(["#", "ID", "STATE", "HOST", f"BEST {statuses[0].by.upper()}", "STEP", *keys], rows)
    if lost := [status.label for status in statuses if status.state == WorkflowState.INTERRUPTED]:
        # Resuming the whole group would also start those that failed or were stopped.
        is_all = len(lost) > 1 and not any(status.state in CUT_SHORT for status in statuses)
        for label in [statuses[0].group] if is_all else lost:
            output.show(str(Unsupervised("group" if is_all else "experiment", label, how_to_resume(label))))


def _print_one(status: ExperimentStatus) -> None:
    place = f"  {status.host}:{status.folder}" if status.folder else ""
    output.show(f"{status.label}  {state_word(status.state)}{place}")
    rows = [[s.name, s.state, s.run and s.run.id, duration(s.run.elapsed_s if s.run else None)] for s in status.stages]
    output.show_table(["STAGE", "STATE", "RUN", "TIME"], rows)
    best = f"Its snapshot is {status.best.path} ({status.by} {number(status.best.value)})." if status.best else ""
    own_logs = [f"The log of {s.name} is {s.log}." for s in status.stages if s.log and not s.run]
    lines = [best, *own_logs, *(stage.note for stage in status.stages), *why(status)]
    if status.state == WorkflowState.PICKING:
        lines.append(how_to_pick(status))
    for line in filter(None, lines):
        output.show(line)


def why(status: ExperimentStatus) -> list[str]:
    """Why it has not succeeded, and what to do."""
    lines = [status.reason]
    if (
        status.state == WorkflowState.FAILED
        and status.current
        and (run := status.current.run)
        and run.state != RunState.SUCCEEDED
    ):
        lines += [line for line in run_text.details(run) if line not in status.reason]
        lines.append(f"`rankwatch logs {run.id}` prints its log.")
    if status.state in RESUMABLE:
        lines.append(how_to_resume(status.label))
    return list(filter(None, lines))
