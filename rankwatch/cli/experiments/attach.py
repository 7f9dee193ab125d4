"""Staying with experiments, in the app or in plain lines. Their supervisor is in the background from the start."""

import argparse
import asyncio
import os
import time
from collections.abc import Iterator

from rankwatch.backends.fleet import Fleet
from rankwatch.cli import output
from rankwatch.cli.leaving import on_leaving
from rankwatch.cli.plain import experiment_text, run_text
from rankwatch.errors import RankwatchError
from rankwatch.job.job import in_batch_script
from rankwatch.workflows.experiments import actions
from rankwatch.workflows.experiments.batch import drive_batch, drive_in_background
from rankwatch.workflows.experiments.status import ExperimentStatus, status_of
from rankwatch.workflows.experiments.store import ACTIVE, Experiment, batch_lock
from rankwatch.workflows.experiments.wording import command_for

_POLL_S, _FIGURES_S, _REVIVALS = 0.1, 30, 3
_SLEEP_NOTE = "The next stage starts only while this machine is awake. For a long job, run rankwatch on a login node."
_LOGIN_NOTE = "A login needed your answer, which is not stored, so the next stage starts only while you are attached."


async def attach(experiments: list[Experiment], fleet: Fleet, args: argparse.Namespace, as_group: bool) -> int:
    """Returns the exit status: 0 if all have succeeded, or go on."""
    batches = {experiment.plan().batch for experiment in experiments if experiment.progress().state in ACTIVE}
    is_ours = fleet.transport.needed_a_person
    drivers = [asyncio.create_task(_drive_here(batch, fleet)) for batch in batches if is_ours and not args.detach]
    for batch in () if is_ours else batches:
        drive_in_background(batch)
    interrupted: list[int] = []
    try:
        await asyncio.sleep(0)
        if not args.detach:
            await _watch(experiments, fleet, args, interrupted)
    finally:
        for driver in drivers:
            driver.cancel()
        await asyncio.gather(*drivers, return_exceptions=True)
    if interrupted and in_batch_script(os.environ):
        await actions.stop(experiments)
    statuses = [status_of(experiment) for experiment in experiments if experiment.exists()]
    if not statuses:
        return 0
    if args.detach and not args.json:
        output.show("\n".join(status.id for status in statuses))
    else:
        experiment_text.print_experiments(statuses, as_group, args.json)
    for status in statuses if args.json or as_group else ():
        if status.state in ("failed", "stopped"):
            output.say("\n".join([f"{status.label}:", *experiment_text.why(status)]))
    if not all(status.finished for status in statuses):
        label = statuses[0].group if as_group else statuses[0].label
        returns = f"{command_for(label, '--resume')} returns to it, and --stop ends it."
        output.say(f"{label} goes on. {returns}\n{_LOGIN_NOTE if is_ours else _SLEEP_NOTE}")
    return (
        128 + interrupted[0] if interrupted else int(any(status.state in ("failed", "stopped") for status in statuses))
    )


async def _drive_here(batch: str, fleet: Fleet) -> None:
    lock = batch_lock(batch)
    if lock.take():
        try:
            await drive_batch(batch, fleet)
        finally:
            lock.release()


async def _watch(experiments: list[Experiment], fleet: Fleet, args: argparse.Namespace, interrupted: list[int]) -> None:
    if output.is_interactive() and not (args.json or args.plain):
        from rankwatch.tui.app import open_app
        from rankwatch.tui.screens.experiments import screen_for

        for farewell in await open_app(screen=screen_for(list(map(status_of, experiments)))):
            output.say(farewell)
        return
    following = asyncio.create_task(_print_progress(experiments))

    def leave(number: int) -> None:
        interrupted.append(number)
        following.cancel()

    on_leaving(leave)
    await asyncio.wait([following])
    if not interrupted:
        following.result()


async def _print_progress(experiments: list[Experiment]) -> None:
    told: dict[tuple[str, str], str] = {}
    figures_at, revivals, live = time.monotonic(), 0, experiments
    while live:
        statuses = [status_of(experiment) for experiment in live]
        if is_due := time.monotonic() - figures_at > _FIGURES_S:
            figures_at = time.monotonic()
        for status in statuses:
            for topic, text in _news(status, is_due):
                if told.get((status.key, topic)) != text:
                    told[status.key, topic] = text
                    output.say(f"{time.strftime('%H:%M:%S')}  {f'{status.id}  ' * (len(experiments) > 1)}{text}")
        for batch in {Experiment(status.key).plan().batch for status in statuses if status.state == "interrupted"}:
            if (revivals := revivals + 1) > _REVIVALS:
                raise RankwatchError(
                    f"The stages' driver keeps ending. See {batch_lock(batch).path.with_suffix('.log')}."
                )
            drive_in_background(batch)
        live = [experiment for experiment, status in zip(live, statuses, strict=True) if not status.finished]
        await asyncio.sleep(_POLL_S * len(live))


def _news(status: ExperimentStatus, with_figures: bool) -> Iterator[tuple[str, str]]:
    for stage in status.stages:
        if stage.name in status.chosen and stage.state not in ("waiting", "skipped"):
            run = stage.run
            if stage.state != "running":
                yield stage.name, "\n".join(filter(None, [f"{stage.name} {stage.state}", stage.note]))
            elif run and run.hosts and not run.ended:
                hosts = ",".join(host.name for host in run.hosts[:4]) + ",..." * (len(run.hosts) > 4)
                yield stage.name, f"{stage.name} {run.state} on {hosts}, as run {run.id}"
                if with_figures and (figures := run_text.figures(run)):
                    yield "figures", f"{stage.name}  {figures}"
    if status.state == "picking":
        yield "", experiment_text.how_to_pick(status)
    elif status.reason and not status.finished:
        yield "", status.reason
