"""A run's series as lines to plot, frozen, with its ranks combined and its attempts one after another."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from rankwatch.metrics.names import is_test

if TYPE_CHECKING:  # Plots need NumPy, which a supervisor without a screen never loads.
    from rankwatch.plots.data import Chart, Line

Across = Literal["step", "time"]


class Curves(Struct, frozen=True):
    names: list[str] = []
    """Of all series, the common ones first. Only those that were asked for have points."""
    x_label: str = "step"
    has_times: bool = False
    points: dict[str, tuple[bytes, bytes]] = {}  # the xs and the ys, as doubles
    units: dict[str, str] = {}
    attempt_xs: list[float] = []  # where each later attempt began
    snapshot_xs: dict[str, float] = {}  # by path, as the logs give it
    has_output: bool = False  # whether the logs hold anything at all
    revision: int = 0
    speed_x_label: str | None = None  # The optimizer's pace is by step, though the job may count epochs.

    def line(self, name: str, label: str | None = None) -> "Line":
        from rankwatch.plots.data import Line

        xs, ys = (memoryview(column).cast("d") for column in self.points.get(name, (b"", b"")))
        return Line(label or name.replace("test_", "test ", 1), xs, ys)

    def chart(self, names: Sequence[str], best: str | None = None) -> "Chart":
        """Those of the series that exist. Snapshots are marked on a test series; `best` is the best one's path."""
        from rankwatch.plots.data import Chart, Marker, non_finite

        lines = {name: self.line(name) for name in names if name in self.points}
        markers = [Marker("attempt", x) for x in self.attempt_xs]
        markers += [marker for line in lines.values() for marker in non_finite(line)]
        tested = next((line for name, line in lines.items() if is_test(name)), None)
        for path, x in self.snapshot_xs.items() if tested or "loss" in lines else ():
            is_best = best is not None and (best == path or best.endswith("/" + path.removeprefix("./")))
            markers.append(Marker("best" if is_best else "snapshot", x, tested.value_near(x) if tested else None))
        unit = next((self.units[name] for name in lines), "")
        is_speed = list(lines) == ["speed"]
        x_label = (is_speed and self.speed_x_label) or self.x_label
        return Chart(list(lines.values()), markers, x_label, unit, from_zero=is_speed)
