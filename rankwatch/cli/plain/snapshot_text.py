"""A report on snapshots, as a table or as JSON."""

from collections.abc import Sequence

from msgspec.structs import asdict

from rankwatch.api.snapshots import Snapshot, SnapshotReport, rank
from rankwatch.cli import output
from rankwatch.text import duration, number, size
from rankwatch.typed_json import to_json


def print_json(report: SnapshotReport, **more: object) -> None:
    output.print_json(to_json(asdict(report) | more))


def print_report(report: SnapshotReport, as_json: bool, only_best: bool) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(report)
    elif only_best and report.best:
        output.show(report.best.path)
        if report.picked not in (None, report.best.path):
            output.say(f"The picked snapshot is another, {report.picked}. --path prints that one.")
    elif report.snapshots and not only_best:
        rows = [_row(snapshot, report) for snapshot in rank(report.snapshots, report.by)]
        output.show_table(("", "STEP", report.by.upper(), "FROM BEST", "STATE", "FILES", "SIZE", "AGE", "PATH"), rows)
    for remark in report.remarks:
        output.say(remark)
    return 0 if report.best else 1


def _row(snapshot: Snapshot, report: SnapshotReport) -> Sequence[object]:
    best, distance = report.best, None
    if best and best is not snapshot and best.value is not None and snapshot.value is not None:
        distance = f"{snapshot.value - best.value:+.4g}"
    standing = {"best": snapshot is best, "picked": snapshot.path == report.picked}
    path = f"{snapshot.host}:{snapshot.path}" if snapshot.host else snapshot.path
    return (
        ", ".join(word for word, holds in standing.items() if holds),
        snapshot.step,
        number(snapshot.value),
        distance,
        snapshot.state,
        len(snapshot.files) or None,
        size(snapshot.size),
        duration(snapshot.age_s),
        f"{path}  ({snapshot.note})" if snapshot.note else path,
    )
