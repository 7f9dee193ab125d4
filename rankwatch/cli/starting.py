"""Launching a job from the command line, for `run` and the commands like it."""

import argparse
import asyncio
import shlex
from typing import TYPE_CHECKING

from rankwatch.api.client import plan_launch
from rankwatch.api.results import RunError, RunState, RunStatus
from rankwatch.cli import output
from rankwatch.cli.leaving import check_can_detach
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import client_for
from rankwatch.job.job import Job
from rankwatch.text import plural
from rankwatch.typed_json import to_json

if TYPE_CHECKING:  # It is loaded once the supervisor has been started, so that both load at once.
    from rankwatch.api.run import AsyncRun


def add_launch_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("watching")
    group.add_argument("--detach", "-d", action="store_true", help="return once it has started, or is queued")
    group.add_argument("--plain", action="store_true", help="print lines in place of the screen, and exit at the end")
    group.add_argument("--dry-run", action="store_true", help="show what would start where, and start nothing")


def start(job: Job, args: argparse.Namespace) -> int:
    """Launch, then watch or detach. Returns the exit status."""
    if args.dry_run:
        _print_plan(job, args.json)
        return 0
    if args.detach:
        check_can_detach()

    async def main() -> int:
        progress = Progress()
        async with client_for(progress).create(job) as run:
            status = await _launch(run, progress, args.json)
            if not args.detach:
                from rankwatch.api.run import SLEEP_NOTE
                from rankwatch.cli.attach import attach

                if run.pauses_in_sleep:
                    output.say(SLEEP_NOTE)
                return await attach(run, args.json, args.plain)
        output.say("\n".join(run.parting_notes()))
        if args.json:
            output.print_json(status.to_json())
        else:
            output.show(run.id)
        return 0

    return asyncio.run(main())


async def _launch(run: "AsyncRun", progress: Progress, as_json: bool) -> RunStatus:
    try:
        with progress:
            status = await run.launch(progress)
    except RunError as error:
        if as_json:
            output.print_json(error.status.to_json() | {"error": str(error)})
        raise
    except asyncio.CancelledError:
        left = run.leftovers()
        output.say(
            "\n".join([f"The launch was interrupted{':' if left else ', and what had started was ended.'}", *left])
        )
        raise
    size = f"{plural(len(status.workers), 'worker')} on {plural(len(status.hosts), 'host')}"
    what = f"is queued. {status.reason}" if status.state == RunState.QUEUED else f"has started: {size}."
    output.say("\n".join([f"Run {run.id} ({run.name}) {what}", *run.launch_warnings()]))
    return status


def _print_plan(job: Job, as_json: bool) -> None:
    plan = plan_launch(job)
    if as_json:
        output.print_json({"name": job.title, "dry_run": True, "processes": to_json(plan.processes)})
        return
    output.show(f"Nothing is started. In {plan.folder}, {job.title} would run:")
    for process in plan.processes:
        words = [*(f"{name}={shlex.quote(value)}" for name, value in process.env.items()), shlex.join(process.command)]
        output.show(f"{process.role} {process.rank} on {process.host}: {' '.join(words)}")
