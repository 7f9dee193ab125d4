"""Doing what a sweep's command line asks: listing, starting, or steering one that was started before."""

import argparse
import asyncio
from collections.abc import Callable
from pathlib import Path

from rankwatch.cli import output
from rankwatch.cli.plain import sweep_text
from rankwatch.cli.sweeps.attach import attach, detach, follow
from rankwatch.cli.sweeps.starting import start
from rankwatch.errors import InputError
from rankwatch.workflows.sweeps import results, supervising, wording
from rankwatch.workflows.sweeps.status import list_sweeps
from rankwatch.workflows.sweeps.store import Sweep, SweepPlan, find_sweep

_RETURNING = ("resume", "stop", "forget")


def carry_out(
    kind: str, args: argparse.Namespace, make_plan: Callable[[], SweepPlan], is_described: bool = False
) -> int:
    """`is_described`: the flags describe a whole sweep, which --resume then starts or checks."""
    if args.list:
        sweep_text.print_list([status for status in list_sweeps() if status.kind == kind], kind, args.json)
        return 0
    named = next((name for flag in _RETURNING if (name := getattr(args, flag)) is not None), None)
    if named is None and not (args.skip or args.again):
        return start(make_plan(), args)
    if args.dry_run:
        raise InputError("--dry-run shows what a new sweep would run. Leave it out to steer one that has started.")
    folder = Path(args.out or "benchmark").expanduser() if kind == "scale" and not named else None
    sweep = results.sweep_in(folder) if folder else find_sweep(named or "last", kind)
    if sweep is None:
        if args.resume is not None and is_described and folder and not folder.exists():
            return start(make_plan(), args)
        raise InputError(f"No stored sweep has its results in {folder}. Give its --out, or its id from --list.")
    if is_described and args.resume is not None and make_plan().trials != sweep.plan.trials:
        raise InputError(f"Sweep {sweep.id} has other points than these. Give --resume alone, or leave it out.")
    return _steer(sweep, args)


def _steer(sweep: Sweep, args: argparse.Namespace) -> int:
    if args.forget is not None:
        sweep.remove()
        output.print_json({"forgotten": sweep.id}) if args.json else output.show(f"Sweep {sweep.id} is forgotten.")
        return 0
    for label in args.skip + args.again:
        sweep.trials_of(label)  # One wrong name changes nothing.
    for label in args.skip:
        sweep.skip(label)
    if args.again:
        sweep.run_again(args.again)
    if args.stop is not None:
        sweep.mark("stopped")
        status = asyncio.run(follow(sweep, args, is_quiet=True))[0]
        sweep_text.print_results(status, args.json)
        left = sweep.leftovers()
        output.say("\n".join(left or ["Nothing of it is running."]))
        if status.state == "stopped":
            output.say(wording.how_to_go_on(status.kind, status.id))
        return int(bool(left) or not status.finished)
    if args.resume is not None:
        supervising.resume(sweep)
    elif not args.again:
        return detach(sweep, args.json)
    return detach(sweep, args.json) if args.detach else attach(sweep, args)
