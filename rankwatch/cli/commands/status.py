"""Show a run's state, and each of its processes."""

import argparse
import asyncio

from rankwatch.cli.options.arguments import add_run_argument
from rankwatch.cli.plain.run_text import print_run
from rankwatch.cli.prompter import prompter_for
from rankwatch.store.run import find_run
from rankwatch.supervisor.refresh import refresh

EXAMPLES = ["rankwatch status last", "rankwatch status resnet --json | jq .speed"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)


def run(args: argparse.Namespace) -> int:
    print_run(asyncio.run(refresh(find_run(args.run), prompter=prompter_for())), args.json, with_processes=True)
    return 0
