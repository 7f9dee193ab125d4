"""Wait until a run ends. The exit status is 0 if it succeeded; 1 if it did not, or the wait ran out.

With --timeout, the JSON says which in `wait_timed_out`.
"""

import argparse

from rankwatch.cli.commands.watch import watch_run
from rankwatch.cli.options.arguments import add_run_argument, seconds
from rankwatch.cli.prompter import client_for

EXAMPLES = ["rankwatch wait last && python evaluate.py", "rankwatch wait resnet --timeout 2h --json"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--timeout", dest="patience", type=seconds, metavar="S", help="stop waiting; the run goes on")


def run(args: argparse.Namespace) -> int:
    return watch_run(client_for().run(args.run), args.json, plain=True, patience_s=args.patience)
