"""Staying with a sweep, in the app or in plain lines, or leaving it to the background."""

import argparse
import asyncio
import contextlib
import os

from rankwatch.cli import output
from rankwatch.cli.leaving import on_leaving
from rankwatch.cli.plain import sweep_text
from rankwatch.cli.prompter import prompter_for
from rankwatch.job.job import in_batch_script
from rankwatch.workflows.sweeps import supervising, wording
from rankwatch.workflows.sweeps.status import SweepReader, SweepStatus
from rankwatch.workflows.sweeps.store import Sweep


def detach(sweep: Sweep, as_json: bool) -> int:
    notes = supervising.hand_over(sweep)
    status = SweepReader(sweep).read()
    if not status.finished:
        output.say("\n".join(notes or [wording.goes_on(sweep)]))
    output.print_json(status.to_json()) if as_json else output.show(sweep.id)
    return int(bool(notes))


def attach(sweep: Sweep, args: argparse.Namespace) -> int:
    interrupted = 0
    if output.is_interactive() and not (args.json or args.plain):
        from rankwatch.tui.app import open_app
        from rankwatch.tui.screens.benchmarks.kinds import screen_for

        notes = asyncio.run(open_app(screen=screen_for(sweep)))
        status = SweepReader(sweep).read()
    else:
        status, notes, interrupted = asyncio.run(follow(sweep, args))
    sweep_text.print_results(status, args.json)
    left = sweep.leftovers()
    for line in notes + left + [wording.how_to_go_on(status.kind, status.id)] * (status.state == "stopped"):
        output.say(line)
    if status.finished:
        return int(status.state != "succeeded" or bool(left))
    return 128 + interrupted if interrupted else 0


async def follow(sweep: Sweep, args: argparse.Namespace, is_quiet: bool = False) -> tuple[SweepStatus, list[str], int]:
    """Returns the last status, the notes on leaving, and the signal that interrupted it or 0."""
    signals: list[int] = []

    def leave(number: int) -> None:
        # A scheduler's signal ends the allocation, and with it any supervisor in the background.
        sweep.mark("stopped") if in_batch_script(os.environ) else signals.append(number)

    on_leaving(leave)
    narrator = sweep_text.Narrator(sweep, args.json)
    handle = supervising.SweepHandle(sweep, prompter=prompter_for())
    try:
        while True:
            status = await handle.next_status()
            with contextlib.suppress(OSError):  # The terminal may have gone.
                if not is_quiet:
                    narrator.tell(status)
            if status.finished or signals:
                break
    finally:
        notes = await handle.close()
    return status, notes or [wording.goes_on(sweep)] * (not status.finished), signals[0] if signals else 0
