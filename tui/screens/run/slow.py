"""Which rank is slow: the verdict, and where the suspect's time goes beside a typical rank's."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.results import RunStatus
from rankwatch.api.run import Doing, RankTime, SlowReport, TimeIn
from rankwatch.errors import RankwatchError
from rankwatch.text import number, percent
from rankwatch.tui.safe_text import fit, safe
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run.words import state_of
from rankwatch.tui.theme import series
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.drawn import Drawn
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane

_COLOURS = {Doing.WORK: 0, Doing.LOADING: 0, Doing.WAIT: 1, Doing.ASIDE: 2}  # as in the Imbalance tab
_STANDS_OUT_PCT = 10


class _Comparison(Drawn):
    """A row for each place, with a bar for the chosen rank and one for the typical rank."""

    DEFAULT_CSS = "_Comparison { height: 1fr; }"

    def __init__(self) -> None:
        super().__init__(title="where the time goes")
        self._rank: RankTime | None = None
        self._typical: int | None = None

    def show(self, rank: RankTime | None, typical: int | None) -> None:
        self._rank, self._typical = rank, typical
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not (rank := self._rank):
            return []
        places = rank.places[: max(1, height - 1)]
        headings = [f"rank {rank.rank} on {rank.host}", f"rank {self._typical}, a typical one"]
        headings = headings[1:] if rank.rank == self._typical else headings
        left = min(width // 2 - 2, max((Text(place.label).cell_len for place in places), default=0) + 2)
        column = (width - left - 1) // len(headings)
        heading = [fit(safe(words, "bold"), column) for words in headings]
        lines = [Text.assemble(" ", fit(Text("% of its time in", "muted"), left), *heading)]
        for place in places:
            stands_out = place.doing in (Doing.WORK, Doing.LOADING) and place.pct - place.typical_pct >= _STANDS_OUT_PCT
            bars = [_bar(place, pct, column) for pct in (place.pct, place.typical_pct)[: len(headings)]]
            label = _label(place, "bold warn" if stands_out else "", left - 1)
            lines.append(Text.assemble(" ", label, " ", *bars))
        return lines


def _label(place: TimeIn, style: str, width: int) -> Text:
    """A long name is cut, and not the word after it."""
    where, doing = safe(place.where, style), place.label.removeprefix(place.where)
    where.truncate(max(1, width - len(doing)), overflow="ellipsis")
    return fit(where.append(doing), width)


def _bar(place: TimeIn, pct: float, width: int) -> Text:
    cells = round(pct / 100 * (width - 7))
    return fit(
        Text.assemble((f"{pct:3.0f}% ", "" if cells else "muted"), ("▇" * cells, series(_COLOURS[place.doing]))), width
    )


def _columns(report: SlowReport) -> Sequence[Column[RankTime]]:
    causes = {straggler.rank: straggler.cause for straggler in report.stragglers}

    def remark(rank: RankTime) -> Text:
        if rank.rank in causes:
            return Text(f"‹ slow: {causes[rank.rank]}", "warn")
        return Text("typical" if rank.rank == report.typical_rank else "", "muted")

    return [
        Column("rank", lambda rank: str(rank.rank), 5, right=True, sort=lambda rank: rank.rank),
        Column("host", lambda rank: rank.host, 12, sort=lambda rank: rank.host),
        Column("works", lambda rank: percent(rank.work_pct), 6, right=True, sort=lambda rank: rank.work_pct),
        Column("waits", lambda rank: percent(rank.wait_pct), 6, right=True, sort=lambda rank: rank.wait_pct),
        Column("s/step", lambda rank: number(rank.step_s), 8, right=True, drop=1),
        Column("", remark, 20, flex=1),
    ]


class SlowScreen(BaseScreen[None]):
    HELP = (
        "Every rank's stack is sampled for a few seconds. A slow rank works while the others wait for it. "
        "Move the cursor to set another rank beside the typical one."
    )
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = """
    SlowScreen TextPane { height: auto; max-height: 4; display: none; }
    SlowScreen Table { max-height: 35%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("W", "sample(None)", "sample again"),
        Binding("l", "sample(30)", "for 30 s", tooltip="sample for 30 seconds"),
    ]

    def __init__(self, status: Callable[[], RunStatus], sample: Callable[[float | None], Awaitable[SlowReport]]):
        super().__init__()
        self._status, self._sample = status, sample
        self._report = SlowReport("")
        self._verdict, self._notes, self._comparison = Banner(), TextPane(), _Comparison()
        self._notes.can_focus = False
        self._table = Table(
            _columns(self._report), key=lambda rank: rank.rank, empty="", title="ranks", stay_on_top=True
        )

    def compose_body(self) -> ComposeResult:
        yield from (self._verdict, self._notes, self._comparison, self._table)

    def on_mount(self) -> None:
        self.action_sample(None)

    def action_sample(self, seconds: float | None) -> None:
        async def sample() -> None:
            status = self._status()
            self.title_bar.show(Text(status.name, "bold"), state_of(status), Text("slow ranks", "muted"))
            self._verdict.show("info", f"Sampling every rank for {f'{seconds:g}' if seconds else 'a few'} seconds…")
            try:
                self._show(await self._sample(seconds))
            except RankwatchError as error:
                self._verdict.show("bad", str(error))

        self.run_worker(sample(), exclusive=True)

    def _show(self, report: SlowReport) -> None:
        self._report = report
        self._verdict.show("warn" if report.stragglers else "info", report.verdict)
        self._notes.display = bool(report.notes)
        self._notes.show(Text("\n".join(report.notes), "muted"))
        first = [straggler.rank for straggler in report.stragglers] or [report.typical_rank or 0]
        ranks = sorted(report.ranks, key=lambda rank: first.index(rank.rank) if rank.rank in first else len(first))
        self._table.styles.height = len(ranks) + 3
        self._table.show(ranks, _columns(report))
        self._compare()

    def on_table_highlighted(self) -> None:
        self._compare()

    def _compare(self) -> None:
        self._comparison.show(self._table.current, self._report.typical_rank)
