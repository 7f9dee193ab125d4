"""Rank the snapshots that a log names by their test results, and check that each is there and whole.

A file may be gzipped, a glob, or - for standard input.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict

from rankwatch.analysis import snapshots as analysis
from rankwatch.analysis.snapshots import Snapshot
from rankwatch.cli import log_options, output
from rankwatch.runs.local_snapshots import local_snapshots
from rankwatch.text import duration, number, size

EXAMPLES = [
    "rankwatch snapshots train.log",
    "rankwatch snapshots train.log --dir checkpoints --by test_accuracy",
    'cp "$(rankwatch snapshots train.log --best)" final.pt',
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a log file, a glob, or -")
    parser.add_argument("--dir", metavar="D", help="the folder that holds the snapshots")
    parser.add_argument("--by", metavar="SERIES", help="rank by this series (default: test_loss, else test_accuracy)")
    parser.add_argument("--best", action="store_true", help="print just the best snapshot's path")
    log_options.add_format_options(parser)


def run(args: argparse.Namespace) -> int:
    # With --by, every series is read, so that a mistyped name can be answered with the right ones.
    files = log_options.read_files(args.sources, args, only=None if args.by else frozenset())
    logs = [file.reader for file in files]
    if not any(log.progress for log in logs):
        log_options.say_nothing_matched(files)
    by = analysis.choose_by(logs, args.by)
    snapshots = local_snapshots(files, by, args.dir)
    return print_snapshots(snapshots, by, analysis.remarks(logs, snapshots, by), args)


def print_snapshots(snapshots: Sequence[Snapshot], by: str, remarks: Sequence[str], args: argparse.Namespace) -> int:
    """Returns the exit status."""
    best = analysis.best(snapshots, by)
    remarks = [*remarks, *([] if best else [_why_none(snapshots, by)])]
    if args.json:
        listed = list(map(vars, analysis.in_order(snapshots)))
        output.print_json({"by": by, "best": best and asdict(best), "snapshots": listed, "remarks": remarks})
    elif args.best:
        if best:
            output.show(best.path)
    elif snapshots:
        rows = [_row(snapshot, best) for snapshot in analysis.rank(snapshots, by)]
        output.show_table(("", "STEP", by.upper(), "FROM BEST", "STATE", "SIZE", "AGE", "PATH"), rows)
    for remark in remarks:
        output.say(remark)
    return 0 if best else 1


def _row(snapshot: Snapshot, best: Snapshot | None) -> Sequence[object]:
    known = best and best.value is not None and snapshot.value is not None
    distance = f"{(snapshot.value or 0) - (best.value or 0):+.4g}" if best and known and snapshot is not best else None
    path = f"{snapshot.host}:{snapshot.path}" if snapshot.host else snapshot.path
    return (
        "best" if snapshot is best else "",
        snapshot.step,
        number(snapshot.value),
        distance,
        snapshot.state,
        size(snapshot.size),
        duration(snapshot.age_s),
        f"{path}  ({snapshot.note})" if snapshot.note else path,
    )


def _why_none(snapshots: Sequence[Snapshot], by: str) -> str:
    if not snapshots:
        return "No snapshot was found. Give their folder with --dir, or --pattern 'kept (?P<snapshot>\\S+)'."
    if not any(snapshot.state in analysis.USABLE for snapshot in snapshots):
        return "No snapshot is there and whole. If they have moved, give their folder with --dir."
    return f"No usable snapshot has a {by}. Choose another series with --by; `rankwatch metrics` lists them."
