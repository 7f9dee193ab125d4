"""Print the series in a run or in log files: a summary, or every point with --csv or --json.

A file may be gzipped, a glob, HOST:PATH, or - for standard input. The format is recognised from the text.
"""

import argparse
import asyncio
from typing import TYPE_CHECKING

from rankwatch.api.log_files import LogFile, joined_series
from rankwatch.cli import output
from rankwatch.cli.options import log_options, source_options
from rankwatch.cli.options.arguments import run_among
from rankwatch.cli.plain.series_text import print_series
from rankwatch.cli.progress import Progress
from rankwatch.errors import InputError

if TYPE_CHECKING:
    from rankwatch.api.run import AsyncRun

EXAMPLES = [
    "rankwatch metrics last",
    "rankwatch metrics train.log",
    "rankwatch metrics 'slurm-*.out' --csv > points.csv",
    "zcat old.log.gz | rankwatch metrics - --json",
    "rankwatch metrics train.log --pattern 'update (?P<step>\\d+) objective (?P<loss>\\S+)'",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="a run, a log file, a glob, HOST:PATH, slurm:JOBID, or -"
    )
    parser.add_argument(
        "--attempt", type=int, metavar="N", help="only this attempt of the run (default: all, in order)"
    )
    parser.add_argument("--csv", action="store_true", help="print every point as CSV")
    log_options.add_format_options(parser)
    source_options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.csv and args.json:
        raise InputError("Give --csv or --json, not both.")
    files = asyncio.run(_read_run(found, args) if (found := run_among(args.sources)) else _read_files(args))
    series = joined_series(files)
    if not series:
        log_options.say_nothing_matched(files)
    print_series(series, args.json, args.csv)
    return 0


async def _read_run(run: "AsyncRun", args: argparse.Namespace) -> list[LogFile]:
    async with run:
        for warning in (await run.logs.fetch()).warnings:
            output.say(warning)
    return run.logs.parse(args.attempt, args.profile, args.pattern)


async def _read_files(args: argparse.Namespace) -> list[LogFile]:
    async with source_options.log_files(args, progress := Progress()) as logs:
        return await source_options.read(logs, progress)
