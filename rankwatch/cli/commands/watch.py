"""Attach to a run. Leaving never ends it."""

import argparse
import asyncio

from rankwatch.cli.arguments import add_run_argument
from rankwatch.cli.attach import attach
from rankwatch.cli.prompter import prompter_for
from rankwatch.runs.connect import fleet_for
from rankwatch.runs.store import Run, find_run

EXAMPLES = ["rankwatch watch last", "rankwatch watch resnet --read-only"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--plain", action="store_true", help="print lines in place of the screen")
    parser.add_argument("--read-only", action="store_true", help="only look: no kill, restart or deletion")


def run(args: argparse.Namespace) -> int:
    return watch_run(find_run(args.run), args)


def watch_run(run: Run, args: argparse.Namespace) -> int:
    async def main() -> int:
        async with fleet_for(run.job, prompter_for()) as fleet:
            return await attach(run, fleet, args)

    return asyncio.run(main())
