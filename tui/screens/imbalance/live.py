"""Each rank's share of work and of waiting, which the probe reports with no trace."""

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical

from rankwatch.api.run import Balance
from rankwatch.plots.data import Chart, Line
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.heat_map import HeatMap
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.stacks import Stack, StackedRows

_IN_RANK_ORDER = 8  # More bars than this may not fit, so the busiest go first.
_ROOM_FOR_PACE = 24  # rows
_PARTS = ("work", "waiting", "evaluation and saves")


class LivePanel(Vertical):
    DEFAULT_CSS = """
    LivePanel #shares { max-height: 40%; }
    LivePanel #over-time { height: 1fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._verdict = Banner()
        self.shares = StackedRows(title="now", id="shares", totals=False)
        self._heat = HeatMap(title="over time: each rank's work")
        self._pace = Plot(title="time per step")

    def compose(self) -> ComposeResult:
        yield from (self._verdict, self.shares, Container(self._heat, self._pace, id="over-time"))

    def on_resize(self) -> None:
        self._pace.display = self.size.height >= _ROOM_FOR_PACE

    def show(self, balance: Balance, is_live: bool, is_told: bool) -> None:
        """`is_told`: the run's own banner names the slow rank already."""
        ranks = balance.ranks
        is_slow = any(rank.is_slow for rank in ranks)
        if is_told:
            self._verdict.clear()
        else:
            self._verdict.show(
                "warn" if is_slow else "good", balance.verdict, [("W", "find out why")] if is_slow else []
            )
        ordered = ranks if len(ranks) <= _IN_RANK_ORDER else sorted(ranks, key=lambda rank: -rank.work_pct)
        stacks = [
            Stack(
                f"{rank.rank} {rank.host}",
                [rank.work_pct, rank.wait_pct, 100 - rank.work_pct - rank.wait_pct],
                Text.assemble(f"works {rank.work_pct:3.0f}%", (" ‹ slow" if rank.is_slow else "", "warn")),
            )
            for rank in ordered
        ]
        when = "now" if is_live else "when it last took steps"
        self.shares.set_title(f"{when}: each rank's share of {balance.seconds:.0f} s")
        self.shares.styles.height = len(ranks) + 3
        self.shares.show(_PARTS, stacks)
        history = np.array([rank.history for rank in ranks], float)
        marked = [rank.rank for rank in ranks if rank.is_slow]
        self._heat.show(
            history, [rank.rank for rank in ranks], balance.steps, (0, 100), "% of its time", "step", marked
        )
        pace = Line("a step", balance.steps, [1000 * seconds for seconds in balance.step_s])
        self._pace.show(Chart([pace], unit="ms", from_zero=True))
