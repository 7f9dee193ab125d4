"""Open the app on the list of runs."""

import argparse
import asyncio

from rankwatch import __version__
from rankwatch.cli import output

EXAMPLES = ["rankwatch", "rankwatch --read-only"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--read-only", action="store_true", help="only look: no launch, kill, restart or deletion")
    parser.add_argument("--version", action="version", version=f"rankwatch {__version__}", help="print the version")
    parser.set_defaults(offline=False)


def run(args: argparse.Namespace) -> int:
    if args.json or not output.is_interactive():
        from rankwatch.cli.commands import ls

        return ls.run(args)
    from rankwatch.tui.app import open_app

    for farewell in asyncio.run(open_app(read_only=args.read_only)):
        output.say(farewell)
    return 0
