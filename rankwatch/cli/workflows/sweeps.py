"""What `scale`, `bandwidth` and `sparse` share: their flags, and listing, starting or steering a sweep."""

import argparse
import asyncio
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from rankwatch.api.sweeps import (
    AsyncSweep,
    SweepKind,
    SweepPlan,
    SweepStatus,
    bench_flags,
    create_sweep,
    how_to_go_on,
    list_sweeps,
    sweep_in,
)
from rankwatch.api.workflows import WorkflowState
from rankwatch.cli import output
from rankwatch.cli.leaving import check_can_detach
from rankwatch.cli.plain import sweep_text
from rankwatch.cli.prompter import prompter_for
from rankwatch.cli.workflows.attach import add_watching_flags, attach
from rankwatch.errors import InputError
from rankwatch.hosts.write import to_spec
from rankwatch.text import plural

JOB_OPTIONS = (
    *("name", "servers_per_host", "cwd", "sync", "env", "env_file", "setup", "conda", "python"),
    *("timeout", "grace", "address", "port", "transport"),
)


def add_sweep_flags(parser: argparse.ArgumentParser, default: str) -> None:
    """`default` says which one is meant when no id is given."""
    add_watching_flags(parser, dry_run="show what would run where, and start nothing")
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


def typed(args: argparse.Namespace, flags: Sequence[bench_flags.Flag]) -> dict[str, object]:
    return {flag.key: getattr(args, flag.key) for flag in flags}


def carry_out(
    kind: SweepKind, args: argparse.Namespace, make_plan: Callable[[], SweepPlan], is_described: bool = False
) -> int:
    """`is_described`: the flags describe a whole sweep, which --resume then starts or checks."""
    if args.list:
        sweep_text.print_list([status for status in list_sweeps() if status.kind == kind], kind, args.json)
        return 0
    named = next((name for name in (args.resume, args.stop, args.forget) if name is not None), None)
    if named is None and not (args.skip or args.again):
        return start(make_plan(), args)
    if args.dry_run:
        raise InputError("--dry-run shows what a new sweep would run. Leave it out to steer one that has started.")
    if kind == SweepKind.SCALE and not named:
        folder = Path(args.out or "benchmark").expanduser()
        if args.resume is not None and is_described and not folder.exists():
            return start(make_plan(), args)
        if not (named := sweep_in(folder)):
            raise InputError(f"No stored sweep has its results in {folder}. Give its --out, or its id from --list.")
    sweep = AsyncSweep(named or "last", kind, prompter_for())
    if is_described and args.resume is not None and make_plan().trials != sweep.plan.trials:
        raise InputError(f"{sweep.title} has other points than these. Give --resume alone, or leave it out.")
    return _steer(sweep, args)


def start(plan: SweepPlan, args: argparse.Namespace) -> int:
    if args.dry_run:
        _print_plan(plan, args.json)
        return 0
    if args.detach:
        check_can_detach()
    sweep_id, notes = create_sweep(plan)
    size = f"{plural(len(plan.trials), 'run')} on {plural(len(plan.job.hosts), 'host')}"
    output.say("\n".join([*notes, f"Sweep {sweep_id} ({plan.name}) has started: {size}.", plan.note]).strip())
    return _attach(AsyncSweep(sweep_id, prompter=prompter_for()), args)


def _steer(sweep: AsyncSweep, args: argparse.Namespace) -> int:
    if args.forget is not None:
        sweep.forget()
        output.print_json({"forgotten": sweep.id}) if args.json else output.show(f"{sweep.title} is forgotten.")
        return 0
    sweep.change(args.skip, args.again)
    if args.stop is not None:
        problems = asyncio.run(sweep.stop())
        _report(sweep, problems or ["Nothing of it is running."], args.json)
        return int(bool(problems))
    if args.resume is not None:
        sweep.resume()
    elif not args.again:
        args.detach = True  # A skip alone returns at once.
    return _attach(sweep, args)


def _attach(sweep: AsyncSweep, args: argparse.Namespace) -> int:
    notes, interrupted = asyncio.run(attach(sweep, args, lambda: sweep_text.narrate(sweep, args.json)))
    if args.detach:
        for note in notes:
            output.say(note)
        output.print_json(sweep.status().to_json()) if args.json else output.show(sweep.id)
        return 0
    leftovers = sweep.leftovers()
    status = _report(sweep, notes + leftovers, args.json)
    return int(status.state != WorkflowState.SUCCEEDED or bool(leftovers)) if status.finished else interrupted


def _report(sweep: AsyncSweep, notes: list[str], as_json: bool) -> SweepStatus:
    sweep_text.print_results(status := sweep.status(), as_json)
    for note in dict.fromkeys(notes):
        output.say(note)
    if status.state == WorkflowState.STOPPED:
        output.say(how_to_go_on(status.kind, status.id))
    return status


def _print_plan(plan: SweepPlan, as_json: bool) -> None:
    job = plan.job
    program = [job.workload] if job.workload else []
    runs = [
        {
            "point": trial.label,
            "hosts": to_spec(job.hosts[: trial.nodes]),
            "workers": trial.nodes * trial.changes.get("per_host", job.per_host or 1),
            "command": shlex.join(program + trial.changes["command"]),
        }
        for trial in plan.trials
    ]
    if as_json:
        output.print_json({"name": plan.name, "dry_run": True, "runs": runs})
    else:
        output.show("Nothing is started. These would run, one after another:")
        output.show_table(("POINT", "HOSTS", "WORKERS", "COMMAND"), (list(run.values()) for run in runs))
