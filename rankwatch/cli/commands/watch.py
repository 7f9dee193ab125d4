"""Attach to a run, or follow logs that something else writes. Leaving never ends the job.

Logs are files or globs, here or as HOST:PATH, or the output of slurm:JOBID. They are followed through rotation and
truncation, and a quoted glob finds files that appear later. A file may be gzipped, or - for standard input.
"""

import argparse
import asyncio

from rankwatch.api.run import AsyncRun
from rankwatch.cli.attach import attach
from rankwatch.cli.options import log_options, source_options
from rankwatch.cli.options.arguments import run_among, seconds
from rankwatch.errors import InputError

EXAMPLES = [
    "rankwatch watch last",
    "rankwatch watch resnet --read-only",
    "rankwatch watch train.log --dir checkpoints",
    "rankwatch watch 'login1:logs/rank-*.log'",
    "python train.py 2>&1 | rankwatch watch -",
    "rankwatch watch slurm:4711 -H login1",
]
_FOR_LOGS = ("once", "stall_after", "dir", "by", "profile", "pattern", "hosts")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="a run; or files, globs, HOST:PATH, -; or slurm:JOBID"
    )
    parser.add_argument("--plain", action="store_true", help="print lines in place of the screen")
    parser.add_argument("--read-only", action="store_true", help="only look: no kill, restart or deletion")
    logs = parser.add_argument_group("for logs")
    logs.add_argument("--once", action="store_true", help="say how the job stands now, and leave")
    logs.add_argument("--stall-after", type=seconds, metavar="S", help="warn after this much quiet (default: learned)")
    logs.add_argument("--dir", metavar="D", help="the folder that holds the snapshots")
    logs.add_argument("--by", metavar="SERIES", help="rank the snapshots by this series")
    log_options.add_format_options(parser)
    source_options.add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if (stored := run_among(args.sources, read_only=args.read_only)) is None:
        from rankwatch.cli.following import watch_logs

        return asyncio.run(watch_logs(args))
    if flag := next((name.replace("_", "-") for name in _FOR_LOGS if getattr(args, name)), None):
        raise InputError(f"--{flag} is for log files, and {args.sources[0]} is a run. Leave it out.")
    return watch_run(stored, args.json, args.plain, args.read_only)


def watch_run(
    run: AsyncRun, as_json: bool, plain: bool, read_only: bool = False, patience_s: float | None = None
) -> int:
    async def main() -> int:
        async with run:
            return await attach(run, as_json, plain, read_only, patience_s)

    return asyncio.run(main())
