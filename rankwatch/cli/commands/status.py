"""Show a run's state, and each of its processes."""

import argparse
import asyncio

from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.plain.run_text import print_run
from rankwatch.cli.prompter import client_for

EXAMPLES = ["rankwatch status last", "rankwatch status resnet --json | jq .speed"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)


def run(args: argparse.Namespace) -> int:
    async def main() -> None:
        async with client_for().run(args.run) as run:
            print_run(await run.status(), args.json, with_processes=True)

    asyncio.run(main())
    return 0
