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
from rankwatch.workflows.sweeps import control, wording
from rankwatch.workflows.sweeps.store import Sweep
from rankwatch.workflows.sweeps.view import SweepReader, SweepView


def detach(sweep: Sweep, as_json: bool) -> int:
    notes = control.hand_over(sweep)
    view = SweepReader(sweep).look()
    if not view.finished:
        output.say("\n".join(notes or [wording.goes_on(sweep)]))
    output.print_json(view.to_json()) if as_json else output.show(sweep.id)
    return int(bool(notes))


def attach(sweep: Sweep, args: argparse.Namespace) -> int:
    interrupted = 0
    if output.is_interactive() and not (args.json or args.plain):
        from rankwatch.tui.app import open_app
        from rankwatch.tui.screens.benchmarks.kinds import screen_for

        notes = asyncio.run(open_app(screen=screen_for(sweep)))
        view = SweepReader(sweep).look()
    else:
        view, notes, interrupted = asyncio.run(follow(sweep, args))
    sweep_text.print_results(view, args.json)
    left = sweep.leftovers()
    for line in notes + left + [wording.how_to_go_on(view.kind, view.id)] * (view.state == "stopped"):
        output.say(line)
    if view.finished:
        return int(view.state != "succeeded" or bool(left))
    return 128 + interrupted if interrupted else 0


async def follow(sweep: Sweep, args: argparse.Namespace, is_quiet: bool = False) -> tuple[SweepView, list[str], int]:
    """Returns the last view, the notes on leaving, and the signal that interrupted it or 0."""
    signals: list[int] = []

    def leave(number: int) -> None:
        # A scheduler's signal ends the allocation, and with it any controller in the background.
        sweep.mark("stopped") if in_batch_script(os.environ) else signals.append(number)

    on_leaving(leave)
    narrator = sweep_text.Narrator(sweep, args.json)
    handle = control.SweepHandle(sweep, prompter=prompter_for())
    try:
        while True:
            view = await handle.next_view()
            with contextlib.suppress(OSError):  # The terminal may have gone.
                if not is_quiet:
                    narrator.tell(view)
            if view.finished or signals:
                break
    finally:
        notes = await handle.close()
    return view, notes or [wording.goes_on(sweep)] * (not view.finished), signals[0] if signals else 0
