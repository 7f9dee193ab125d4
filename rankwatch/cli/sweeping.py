"""What `scale`, `bandwidth` and `sparse` share: starting a sweep, returning to one, steering it and leaving it."""

import argparse
import asyncio
import contextlib
import os
import shlex
import signal
from collections.abc import Callable
from pathlib import Path

from rankwatch.backends.fleet import each
from rankwatch.cli import output
from rankwatch.cli.plain import sweep_text
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError
from rankwatch.hosts.write import to_spec
from rankwatch.runs.connect import fleet_for
from rankwatch.runs.jobs.job import in_batch_script
from rankwatch.runs.sweeps import control, results, wording
from rankwatch.runs.sweeps.store import Recipe, Sweep, find_sweep
from rankwatch.runs.sweeps.view import SweepReader, SweepView, list_sweeps

JOB_OPTIONS = (
    *("name", "servers_per_host", "cwd", "sync", "env", "env_file", "setup", "conda", "python"),
    *("timeout", "grace", "address", "port", "transport"),
)
_RETURNING = ("resume", "stop", "forget")


def add_sweep_flags(parser: argparse.ArgumentParser, default: str) -> None:
    """`default` says which one is meant when no id is given."""
    group = parser.add_argument_group("watching")
    group.add_argument("--detach", "-d", action="store_true", help="return at once, and go on in the background")
    group.add_argument("--plain", action="store_true", help="print lines in place of the screen, and exit at the end")
    group.add_argument("--dry-run", action="store_true", help="show what would run where, and start nothing")
    group = parser.add_argument_group(f"one that was started before (without an ID: {default})")
    one = group.add_mutually_exclusive_group()
    one.add_argument("--list", action="store_true", help="list them")
    one.add_argument(
        "--resume", nargs="?", const="", metavar="ID", help="return to it, and go on if it was interrupted"
    )
    one.add_argument("--stop", nargs="?", const="", metavar="ID", help="end its run, and start no more")
    one.add_argument(
        "--forget", nargs="?", const="", metavar="ID", help="take it off the list; its runs and files stay"
    )
    group.add_argument("--skip", action="append", default=[], metavar="POINT", help="leave this point out")
    group.add_argument("--again", action="append", default=[], metavar="POINT", help="run this point again")


def carry_out(
    kind: str, args: argparse.Namespace, make_recipe: Callable[[], Recipe], is_described: bool = False
) -> int:
    """`is_described`: the flags describe a whole sweep, which --resume then starts or checks."""
    if args.list:
        sweep_text.print_list([view for view in list_sweeps() if view.kind == kind], kind, args.json)
        return 0
    named = next((name for flag in _RETURNING if (name := getattr(args, flag)) is not None), None)
    if named is None and not (args.skip or args.again):
        return start(make_recipe(), args)
    if args.dry_run:
        raise InputError("--dry-run shows what a new sweep would run. Leave it out to steer one that has started.")
    folder = Path(args.out or "benchmark").expanduser() if kind == "scale" and not named else None
    sweep = results.sweep_in(folder) if folder else find_sweep(named or "last", kind)
    if sweep is None:
        if args.resume is not None and is_described and folder and not folder.exists():
            return start(make_recipe(), args)
        raise InputError(f"No stored sweep has its results in {folder}. Give its --out, or its id from --list.")
    if is_described and args.resume is not None and make_recipe().trials != sweep.recipe.trials:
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
        view = asyncio.run(_follow(sweep, args, is_quiet=True))[0]
        sweep_text.print_results(view, args.json)
        left = sweep.leftovers()
        output.say("\n".join(left or ["Nothing of it is running."]))
        return int(bool(left) or not view.finished)
    if args.resume is not None:
        control.resume(sweep)
    elif not args.again:
        return _detach(sweep, args.json)
    return _detach(sweep, args.json) if args.detach else _attach(sweep, args)


def start(recipe: Recipe, args: argparse.Namespace) -> int:
    if args.dry_run:
        _print_plan(recipe, args.json)
        return 0
    if args.detach:
        if in_batch_script(os.environ):
            raise InputError("--detach cannot be used in a batch script: when that ends, so does this. Leave it out.")
        asyncio.run(_try_logins(recipe))
    sweep, notes = results.create_sweep(recipe)
    output.say("\n".join([*notes, sweep_text.has_started(sweep), *filter(None, [recipe.note])]))
    return _detach(sweep, args.json) if args.detach else _attach(sweep, args)


async def _try_logins(recipe: Recipe) -> None:
    async with fleet_for(recipe.job, prompter_for()) as fleet:
        for reply in await each(recipe.job.hosts, fleet.link):
            if isinstance(reply, Exception):
                output.say(str(reply))
        if fleet.transport.needed_a_person:
            raise InputError("A login needs your answer, so this cannot go on in the background. Leave out --detach.")


def _detach(sweep: Sweep, as_json: bool) -> int:
    notes = control.hand_over(sweep)
    view = SweepReader(sweep).look()
    if not view.finished:
        output.say("\n".join(notes or [wording.goes_on(sweep)]))
    output.print_json(view.to_json()) if as_json else output.show(sweep.id)
    return int(bool(notes))


def _attach(sweep: Sweep, args: argparse.Namespace) -> int:
    interrupted = 0
    if output.is_interactive() and not (args.json or args.plain):
        from rankwatch.tui.app import open_app
        from rankwatch.tui.screens.benchmarks.kinds import screen_for

        notes = asyncio.run(open_app(screen=screen_for(sweep)))
        view = SweepReader(sweep).look()
    else:
        view, notes, interrupted = asyncio.run(_follow(sweep, args))
    sweep_text.print_results(view, args.json)
    left = sweep.leftovers()
    for line in notes + left:
        output.say(line)
    if view.finished:
        return int(view.state != "succeeded" or bool(left))
    return 128 + interrupted if interrupted else 0


async def _follow(sweep: Sweep, args: argparse.Namespace, is_quiet: bool = False) -> tuple[SweepView, list[str], int]:
    """Returns the last view, the notes on leaving, and the signal that interrupted it or 0."""
    signals: list[int] = []

    def leave(number: int) -> None:
        # A scheduler's signal ends the allocation, and with it any controller in the background.
        sweep.mark("stopped") if in_batch_script(os.environ) else signals.append(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, leave, number)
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


def _print_plan(recipe: Recipe, as_json: bool) -> None:
    job = recipe.job
    program = [job.workload] if job.workload else []
    runs = [
        {"point": trial.label, "hosts": to_spec(job.hosts[: trial.nodes])}
        | {"workers": trial.nodes * trial.changes.get("per_host", job.per_host or 1)}
        | {"command": shlex.join(program + trial.changes["command"])}
        for trial in recipe.trials
    ]
    if as_json:
        output.print_json({"name": recipe.name, "dry_run": True, "runs": runs})
    else:
        output.show("Nothing is started. These would run, one after another:")
        output.show_table(("POINT", "HOSTS", "WORKERS", "COMMAND"), (list(run.values()) for run in runs))
