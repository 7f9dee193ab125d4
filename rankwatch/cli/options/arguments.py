"""Arguments that many commands take: a run, a run or files, a length of time."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import client_for
from rankwatch.errors import InputError
from rankwatch.job import values

if TYPE_CHECKING:
    from rankwatch.api.run import AsyncRun


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's id or the start of it, its name, or `last`")


def run_among(sources: Sequence[str], progress: Progress | None = None, read_only: bool = False) -> "AsyncRun | None":
    """The run that the only source names; None for files. A file wins over a run of the same name."""
    source = sources[0]
    if len(sources) > 1 or source == "-" or (os.path.exists(source) and not os.path.isdir(source)):
        return None
    try:
        return client_for(progress, read_only).run(source)
    except InputError:
        if os.path.isdir(source) or re.search(r"[./:*?\[~]", source):
            return None
        raise


def seconds(text: str) -> float:
    """For a flag's `type`."""
    try:
        return values.seconds(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_process_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rank", type=int, metavar="N", help="only this rank")
    parser.add_argument("--role", choices=("worker", "server", "scheduler"), default="worker", help="the rank's role")
