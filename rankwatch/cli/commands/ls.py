"""List the runs, the newest first."""

import argparse
import time

from rankwatch.cli import output
from rankwatch.store.listing import RunListing
from rankwatch.store.status import RunStatus
from rankwatch.text import duration, number
from rankwatch.workflows.unsupervised import find_unsupervised

EXAMPLES = ["rankwatch ls", "rankwatch ls --json | jq -r '.runs[] | select(.state == \"stalled\") | .id'"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="ask no host about runs that nobody supervises")


def run(args: argparse.Namespace) -> int:
    views, problems = RunListing().read()
    if not args.offline and not all(view.finished or view.supervised for view in views):
        import asyncio

        from rankwatch.supervisor.refresh import refresh_unsupervised

        views = asyncio.run(refresh_unsupervised(views))
    for problem in [*problems, *find_unsupervised()]:
        output.say(str(problem))
    if args.json:
        output.print_json({"runs": [view.to_json() for view in views]})
    elif views:
        figures = ["epoch"] * any(view.epoch for view in views) + ["step", "speed", "loss"]
        header = ("ID", "NAME", "STATE", "ATTEMPT", "HOSTS", "RANKS", *map(str.upper, figures), "TIME", "STARTED")
        output.show_table(header, (_row(view, figures) for view in views))
    else:
        output.say("There are no runs yet. Try `rankwatch demo`, or `rankwatch run -- python train.py`.")
    return 0


def _row(view: RunStatus, figures: list[str]) -> list[object]:
    state = view.state + " (unsupervised)" * (not view.finished and not view.supervised)
    sizes = [len(view.hosts) or None, len(view.workers) or None]
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(view.created))
    values = (number(getattr(view, name)) for name in figures)
    return [view.id, view.name, state, view.attempt, *sizes, *values, duration(view.elapsed_s), started]
