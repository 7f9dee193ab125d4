"""A listing of snapshots, as a table or as JSON."""

from collections.abc import Sequence
from typing import Any

from rankwatch import typed_json
from rankwatch.api.snapshots import report
from rankwatch.cli import output
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.listing import Listing
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.snapshots.source import SnapshotSource
from rankwatch.text import duration, number, size


def to_json(shelf: SnapshotSource, listing: Listing) -> dict[str, Any]:
    return dict(typed_json.to_json(report(shelf, listing)))


def print_listing(shelf: SnapshotSource, listing: Listing, as_json: bool, only_best: bool) -> int:
    """Returns the exit status."""
    best, document = analysis.best(listing.snapshots, listing.by), to_json(shelf, listing)
    picked = document["picked"]
    if as_json:
        output.print_json(document)
    elif only_best and best:
        output.show(best.path)
        if picked not in (None, best.path):
            output.say(f"The picked snapshot is another, {picked}. --path prints that one.")
    elif listing.snapshots and not only_best:
        rows = [_row(snapshot, best, picked) for snapshot in analysis.rank(listing.snapshots, listing.by)]
        output.show_table(("", "STEP", listing.by.upper(), "FROM BEST", "STATE", "SIZE", "AGE", "PATH"), rows)
    for remark in document["remarks"]:
        output.say(remark)
    return 0 if best else 1


def _row(snapshot: Snapshot, best: Snapshot | None, picked: str | None) -> Sequence[object]:
    known = best and best.value is not None and snapshot.value is not None
    distance = f"{(snapshot.value or 0) - (best.value or 0):+.4g}" if best and known and snapshot is not best else None
    path = f"{snapshot.host}:{snapshot.path}" if snapshot.host else snapshot.path
    return (
        ", ".join(["best"] * (snapshot is best) + ["picked"] * (snapshot.path == picked)),
        snapshot.step,
        number(snapshot.value),
        distance,
        snapshot.state,
        size(snapshot.size),
        duration(snapshot.age_s),
        f"{path}  ({snapshot.note})" if snapshot.note else path,
    )
