"""Print the series in runs or files: a summary, or every point with --csv or --json.

A file is a log, a TensorBoard file or folder, a table such as metrics.csv, JSON lines, or trainer_state.json. It may be
gzipped, a glob, HOST:PATH, or - for standard input. Its kind and format are recognised from what it holds.
"""

import argparse
import asyncio
from typing import TYPE_CHECKING

from rankwatch.api.series import SeriesSet, series_of
from rankwatch.cli import output
from rankwatch.cli.options import log_options, source_options
from rankwatch.cli.options.arguments import run_among
from rankwatch.cli.plain import series_text
from rankwatch.cli.progress import Progress
from rankwatch.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from rankwatch.api.run import AsyncRun

EXAMPLES = [
    "rankwatch metrics last",
    "rankwatch metrics baseline warmup",
    "rankwatch metrics train.log --explain",
    "rankwatch metrics n1:runs/resnet",
    "rankwatch metrics 'slurm-*.out' --csv > points.csv",
    "zcat old.log.gz | rankwatch metrics - --json",
    "rankwatch metrics train.log --pattern 'update (?P<step>\\d+) objective (?P<loss>\\S+)'",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="a run, a file, a folder, a glob, HOST:PATH, slurm:JOBID, or -"
    )
    parser.add_argument(
        "--attempt", type=int, metavar="N", help="only this attempt of the run (default: all, in order)"
    )
    parser.add_argument("--csv", action="store_true", help="print every point as CSV")
    parser.add_argument("--explain", action="store_true", help="show where each series is from, and unread lines")
    parser.add_argument(
        "--use",
        action="append",
        default=[],
        metavar="NAME=SERIES",
        help="have the run use this series as its loss, test_loss or speed; NAME=NAME takes that back",
    )
    log_options.add_format_options(parser)
    source_options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.csv and (args.json or args.explain):
        raise InputError(f"Give --csv or {'--json' if args.json else '--explain'}, not both.")
    sets = asyncio.run(_read(args))
    for found in sets:
        if not found.series:
            log_options.say_nothing_matched(found.files, suggests=not args.explain)
    if args.json:
        series_text.print_json(sets, args.explain)
    elif args.csv:
        series_text.print_csv(sets)
    elif args.explain:
        for found in sets:
            if len(sets) > 1:
                output.show(f"== run {found.run}" if found.run else "== the files")
            series_text.print_explanation(found.explain())
    else:
        series_text.print_summary(sets)
    return 0


async def _read(args: argparse.Namespace) -> list[SeriesSet]:
    """A set for each run, and one for all the files."""
    runs = {source: run_among([source]) for source in args.sources}
    if args.use and None in runs.values():
        raise InputError("--use is for runs, which remember it. To rank a file's snapshots by a series, give --by.")
    sets = [await _read_run(run, args) for run in {run.id: run for run in runs.values() if run}.values()]
    if files := [source for source, run in runs.items() if run is None]:
        async with source_options.log_files(args, progress := Progress(), files) as logs:
            sets.append(series_of(await source_options.read(logs, progress, explains=args.explain, spills=True)))
    return sets


async def _read_run(run: "AsyncRun", args: argparse.Namespace) -> SeriesSet:
    async with run:
        for warning in (await run.logs.fetch()).warnings:
            output.say(warning)
        found = _parse(run, args)
        for common, _, name in (choice.partition("=") for choice in args.use):
            names = list(dict.fromkeys(series.name for series in found.series))
            if name != common and name not in names:
                hint = did_you_mean(name, names)
                raise InputError(f"Run {run.id} has no series {name!r}.{hint} Give, for example, --use loss=SERIES.")
            run.logs.choose_series(common, name)
    return _parse(run, args) if args.use else found


def _parse(run: "AsyncRun", args: argparse.Namespace) -> SeriesSet:
    return series_of(run.logs.parse(args.attempt, args.profile, args.pattern, args.explain), run.id)
