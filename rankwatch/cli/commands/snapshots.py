"""Rank the snapshots of a run or a log by their test results, check that each is complete, and act on them.

A file may be gzipped, a glob, HOST:PATH, or - for standard input.
"""

import argparse
import asyncio
from typing import TYPE_CHECKING

from rankwatch.api.snapshots import USABLE, SnapshotReport, SnapshotSource, exact_source
from rankwatch.cli import output
from rankwatch.cli.options import log_options, source_options
from rankwatch.cli.options.arguments import run_among
from rankwatch.cli.plain.snapshot_text import print_json, print_report
from rankwatch.cli.progress import Progress
from rankwatch.errors import InputError, RankwatchError
from rankwatch.text import plural, size
from rankwatch.typed_json import to_json

if TYPE_CHECKING:
    from rankwatch.api.run import AsyncRun

EXAMPLES = [
    "rankwatch snapshots last",
    "rankwatch snapshots last --pick 4000",
    "rankwatch snapshots last --fetch models",
    "rankwatch snapshots last --prune 3",
    "rankwatch snapshots n1:train.log --dir checkpoints --by test_accuracy",
    'cp "$(rankwatch snapshots train.log --best)" final.pt',
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="a run, a log file, a glob, HOST:PATH, slurm:JOBID, or -"
    )
    parser.add_argument("--dir", metavar="D", help="the folder that holds the snapshots, on the job's hosts")
    parser.add_argument("--by", metavar="SERIES", help="rank by this series (default: test_loss, else test_accuracy)")
    add = parser.add_argument_group("actions, one at a time").add_mutually_exclusive_group().add_argument
    add("--best", action="store_true", help="print just the best snapshot's path")
    add("--path", action="store_true", help="print just the path of the snapshot that --step names")
    add("--pick", nargs="?", const="best", metavar="STEP", help="record the best, or this one, with the run; or none")
    add("--fetch", nargs="?", const=".", metavar="FOLDER", help="copy one to this machine (default: to here)")
    add("--now", action="store_true", help="have a running job save one, as Caffe can, and print its path")
    add("--restart", action="store_true", help="restart the run from one")
    add("--prune", type=_count, metavar="K", help="delete all but the best K, the newest and the picked")
    parser.add_argument(
        "--step", help="the snapshot for --path, --fetch or --restart (default: the picked one, else the best)"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="delete, replace or restart without asking")
    log_options.add_format_options(parser)
    source_options.add_source_options(parser)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no count. Give how many of the best to keep, such as 3")
    return int(text)


def run(args: argparse.Namespace) -> int:
    if args.step is not None and not (args.path or args.fetch is not None or args.restart):
        raise InputError("--step goes with --path, --fetch or --restart. To pick a step, give --pick STEP.")
    stored = run_among(args.sources, progress := Progress())
    if stored is None and args.restart:
        raise InputError("Only a run that rankwatch launched can be restarted. `rankwatch ls` lists them.")
    if args.now:
        return asyncio.run(_save_now(stored, args))
    return asyncio.run(_of_run(stored, args, progress) if stored else _of_files(args))


async def _save_now(run: "AsyncRun | None", args: argparse.Namespace) -> int:
    if run is None:
        raise InputError("Only a run that rankwatch launched can be asked for a snapshot. `rankwatch ls` lists them.")
    async with run:
        saved = await run.save_snapshot()
    if args.json:
        output.print_json({"saved": to_json(saved)})
    else:
        output.show(saved.path)
    return 0


def _only(args: argparse.Namespace) -> frozenset[str] | None:
    """With --by, every series is read, so that a mistyped name can be answered with the right ones."""
    return None if args.by else frozenset()


async def _of_files(args: argparse.Namespace) -> int:
    async with source_options.log_files(args, progress := Progress()) as logs:
        files = await source_options.read(logs, progress, _only(args))
        if not any(file.reader.series or file.reader.snapshots or file.reader.step is not None for file in files):
            log_options.say_nothing_matched(files)
        source = logs.snapshots(args.dir)
        return await _act(source, await source.look(args.by), args)


async def _of_run(run: "AsyncRun", args: argparse.Namespace, progress: Progress) -> int:
    from rankwatch.cli.commands.restart import restart_run

    async with run:
        source = await exact_source(run, args.dir, args.profile, args.pattern)
        report = await source.look(args.by)
        if args.restart:
            return await restart_run(run, source.find(args.step).path, args.json, args.yes, progress)
        return await _act(source, report, args)


async def _act(source: SnapshotSource, report: SnapshotReport, args: argparse.Namespace) -> int:
    if args.prune is not None:
        return await _prune(source, args)
    told: dict[str, object] = {}
    if args.pick is not None:
        source.pick(picked := None if args.pick == "none" else source.find(args.pick))
        line = f"Picked {picked.path}." if picked else "No snapshot is picked now."
    elif args.fetch is not None:
        told["fetched"] = fetched = await _fetch(source, args)
        line = "\n".join(fetched)
    elif args.path:
        if (snapshot := source.find(args.step)).state not in USABLE:
            raise RankwatchError(f"{snapshot.path} is {snapshot.state}: {snapshot.note}. Choose another with --step.")
        told["path"] = line = snapshot.path
    else:
        return print_report(report, args.json, args.best)
    if args.json:
        print_json(source.report(), **told)
    else:
        output.show(line)
    return 0


async def _fetch(source: SnapshotSource, args: argparse.Namespace) -> list[str]:
    plan = await source.plan_fetch(source.find(args.step), args.fetch)
    if (question := plan.question()) and not output.confirm(question, args.yes):
        raise RankwatchError("Nothing was fetched.")
    with Progress() as progress:
        name, total = plan.targets[0].name, max(1, plan.size)
        await source.fetch(plan, lambda done: progress(f"fetching {name}: {done / total:.0%} of {size(total)}"))
    output.say(
        f"Fetched {plural(len(plan.copies), 'file')} ({size(plan.size)}) from {plan.hosts}. The checksums match."
    )
    return list(map(str, plan.targets))


async def _prune(source: SnapshotSource, args: argparse.Namespace) -> int:
    plan = source.plan_pruning(args.prune)
    output.say("\n".join(plan.lines()))
    if plan.doomed and not output.confirm(plan.question(), args.yes):
        raise RankwatchError("Nothing was deleted.")
    pruned = await source.prune(plan)
    for problem in pruned.problems:
        output.say(problem)
    if args.json:
        print_json(await source.look(args.by), deleted=pruned.deleted, kept=plan.kept, problems=pruned.problems)
    else:
        output.show(pruned.summary())
    return 1 if pruned.problems else 0
