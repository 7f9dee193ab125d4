"""Snapshots as a table's rows and a chart's marks."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from rich.text import Text

from rankwatch.api.curves import Curves
from rankwatch.api.snapshots import USABLE, Snapshot, base_name, best, counts_epochs, rank
from rankwatch.plots.data import Chart, Line, Marker
from rankwatch.text import duration, number, size
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.table import Column


class Row(NamedTuple):
    snapshot: Snapshot
    x: float | None
    distance: float | None  # from the best
    is_best: bool
    is_picked: bool

    @property
    def key(self) -> tuple[str | None, str]:
        return self.snapshot.host, self.snapshot.path


def rows_and_chart(
    snapshots: Sequence[Snapshot], by: str, curves: Curves, picked: str | None
) -> tuple[list[Row], Chart]:
    """The rows come best first. Without the ranking's series, the chart has the training loss."""
    is_by_plotted = by in curves.names or "loss" not in curves.names
    line, x_label = curves.line(by if is_by_plotted else "loss"), curves.x_label
    named = {base_name(path): x for path, x in curves.snapshot_xs.items()}
    winner = best(snapshots, by)
    top = winner.value if winner else None
    rows = [
        Row(
            snapshot,
            named[name]
            if (name := base_name(snapshot.path)) in named
            else _guess_x(snapshot, line, x_label, is_by_plotted),
            None if top is None or snapshot.value is None else snapshot.value - top,
            snapshot is winner,
            snapshot.path == picked,
        )
        for snapshot in rank(snapshots, by)
    ]
    markers = [
        Marker(_kind(row), row.x, row.snapshot.value if is_by_plotted else line.value_near(row.x))
        for row in reversed(rows)
        if row.x is not None and row.snapshot.state in USABLE
    ]
    return rows, Chart([line], [*(Marker("attempt", x) for x in curves.attempt_xs), *markers], x_label)


def _kind(row: Row) -> Literal["picked", "best", "snapshot"]:
    return "picked" if row.is_picked else "best" if row.is_best else "snapshot"


def _guess_x(snapshot: Snapshot, line: Line, x_label: str, by_value: bool) -> float | None:
    """For one that no log names: at its value, or at its step if that is what x counts."""
    value = snapshot.value if by_value else None
    if value is not None and (distances := np.abs(line.ys - value))[np.isfinite(distances)].size:
        xs = line.xs[distances == np.nanmin(distances)]
        return float(xs[np.abs(xs - (snapshot.step or 0)).argmin()])
    is_on_x = x_label == "step" and not counts_epochs(snapshot.path) and len(line.xs)
    return snapshot.step if is_on_x and snapshot.step is not None and snapshot.step <= np.nanmax(line.xs) else None


def columns(by: str, rows: Sequence[Row]) -> list[Column[Row]]:
    hosts = max((len(row.snapshot.host or "") for row in rows), default=0)
    steps = max((len(f"{row.snapshot.step or 0:,}") for row in rows), default=0)
    states = max((len(row.snapshot.state) for row in rows), default=0)
    names = max((len(base_name(row.snapshot.path)) for row in rows), default=0)
    unit = "epoch" if rows and all(counts_epochs(row.snapshot.path) for row in rows) else "step"
    found: list[Column[Row]] = [
        Column("", _standing, 6),
        Column(unit, _step, max(len(unit), steps), right=True, sort=lambda row: row.snapshot.step),
        Column(by, lambda row: number(row.snapshot.value), min(16, max(8, len(by))), True, sort=_value),
        Column("from best", _distance, 9, right=True, drop=2),
        Column("size", lambda row: size(row.snapshot.size), 4, True, drop=4, sort=lambda row: row.snapshot.size),
        Column("age", lambda row: duration(row.snapshot.age_s), 6, True, drop=5, sort=lambda row: row.snapshot.age_s),
        Column("host", lambda row: row.snapshot.host or "", min(16, max(4, hosts)), drop=6),
        Column("state", lambda row: state_mark(row.snapshot.state), max(5, states + 2)),
        Column("name", lambda row: Text(base_name(row.snapshot.path), "muted"), min(24, max(4, names)), flex=1, drop=3),
    ]
    return [column for column in found if hosts or column.title != "host"]


def _standing(row: Row) -> Text:
    return Text("picked", "bold accent") if row.is_picked else Text("best" if row.is_best else "", "bold good")


def _step(row: Row) -> str:
    return "-" if row.snapshot.step is None else f"{row.snapshot.step:,}"


def _value(row: Row) -> float | None:
    return row.snapshot.value


def _distance(row: Row) -> Text:
    if row.is_best:
        return Text("best" if row.is_picked else "0", "good")
    return Text(f"{row.distance:+.3g}" if row.distance is not None and math.isfinite(row.distance) else "-", "muted")


def detail(row: Row | None) -> Text:
    """What is wrong with it, if anything, and its whole path."""
    if row is None:
        return Text()
    note = f"{row.snapshot.note[0].upper()}{row.snapshot.note[1:]}: " if row.snapshot.note else ""
    files, hosts = row.snapshot.files, {file.host for file in row.snapshot.files}
    spread = f" on {len(hosts)} hosts" if len(hosts) > 1 else ""
    count = f"  {len(files):,} files{spread}" if len(files) > 1 else ""
    return Text.assemble((note, "warn"), (row.snapshot.path, "muted"), count)
