"""List the runs, the newest first."""

import argparse
import time

from rankwatch.api.client import AsyncClient
from rankwatch.api.results import RunState, RunStatus
from rankwatch.api.unsupervised import find_unsupervised
from rankwatch.cli import output
from rankwatch.text import duration, number, progress_bar

EXAMPLES = ["rankwatch ls", "rankwatch ls --json | jq -r '.runs[] | select(.state == \"stalled\") | .id'"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="ask no host about runs that nobody supervises")


def run(args: argparse.Namespace) -> int:
    client = AsyncClient()
    statuses, problems = client.stored_runs()
    if not args.offline and not all(status.is_reported_on for status in statuses):
        import asyncio

        statuses = asyncio.run(client.refreshed(statuses))
    queued = [f"{status.id}: {status.reason}" for status in statuses if status.state == RunState.QUEUED]
    for problem in [*problems, *find_unsupervised()]:
        output.say(str(problem))
    if args.json:
        output.print_json({"runs": [status.to_json() for status in statuses]})
    elif statuses:
        figures = ["step", "speed", "loss"]
        if any(status.epoch for status in statuses):
            figures.insert(0, "epoch")
        header = ("ID", "NAME", "STATE", "ATTEMPT", "HOSTS", "RANKS", *map(str.upper, figures), "TIME", "STARTED")
        rows = [_row(status, figures) for status in statuses]
        if any(status.progress is not None for status in statuses):
            header += ("PROGRESS", "LEFT")
            rows = [[*row, *_progress(status)] for row, status in zip(rows, statuses, strict=True)]
        output.show_table(header, rows)
        for line in queued:
            output.say(line)
    else:
        output.say("There are no runs yet. Try `rankwatch demo`, or `rankwatch run -- python train.py`.")
    return 0


def _progress(status: RunStatus) -> list[str | None]:
    return [None if status.progress is None else progress_bar(status.progress), duration(status.eta_s)]


def _row(status: RunStatus, figures: list[str]) -> list[object]:
    state = status.state if status.finished or status.supervised else f"{status.state} (unsupervised)"
    sizes = [len(status.hosts) or None, len(status.workers) or None]
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.created))
    values = (number(getattr(status, name)) for name in figures)
    return [status.id, status.name, state, status.attempt, *sizes, *values, duration(status.wall_s), started]
