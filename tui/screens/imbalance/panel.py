"""The verdict, the figures and the five charts: all at once where there is room, else one at a time."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.message import Message

from rankwatch.api.traces import Imbalance, Order, write_charts
from rankwatch.tui import keys
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.prompt import Prompt
from rankwatch.tui.safe_text import spread
from rankwatch.tui.screens.imbalance.drawings import Drawing, Drawings
from rankwatch.tui.theme import Severity
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.drawn import Drawn
from rankwatch.tui.widgets.heat_map import HeatMap
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.stacks import StackedColumns, StackedGroups, StackedRows
from rankwatch.tui.widgets.text_pane import TextPane

PAGES = ("ranks", "batches", "spread", "heat", "best", "figures")
_ALL = "all"
_ROOM_FOR_ALL = (140, 36)
_FEW_RANKS = 4
_SPREAD = "slowest minus fastest rank, per batch"
_WARMING_UP = "No batch after the warm-up yet."
_SEVERITIES: dict[str, Severity] = {"stragglers": "warn", "input_length": "warn", "balanced": "good"}


class _PageBar(Drawn):
    """The pages, to click on, and a summary."""

    DEFAULT_CSS = "_PageBar { height: 1; }"
    pages: tuple[str, ...] = ()
    page = summary = ""

    @dataclass
    class Chosen(Message):
        page: str

    def draw(self, width: int, height: int) -> list[Text]:
        line = Text.assemble(
            *((f" {page} ", "bold accent cursor" if page == self.page else "muted") for page in self.pages)
        )
        parts = self.summary.split(", ")
        while parts and line.cell_len + len(", ".join(parts)) + 2 > width:
            del parts[0]
        return [spread(line, Text(", ".join(parts) + " "), width)]

    def on_click(self, event: events.Click) -> None:
        end = 0
        for page in self.pages:
            end += len(page) + 2
            if event.x < end:
                self.post_message(self.Chosen(page))
                return


class ImbalancePanel(Vertical, can_focus=True):
    DEFAULT_CSS = """
    ImbalancePanel #pages { layout: grid; grid-size: 1; height: 1fr; }
    ImbalancePanel #pages.all { grid-size: 2 3; grid-rows: 1fr; }
    ImbalancePanel #pages.all.few { grid-rows: 8 1fr 1fr; }
    ImbalancePanel #lengths { height: 35%; min-height: 5; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "turn(1)", "chart", tooltip="the next chart"),
        Binding("C", "turn(-1)", "the previous chart", show=False),
        Binding("g", "group", "group", tooltip="bars by host or by rank"),
        Binding("t", "next_trace", "trace", tooltip="the next trace"),
        keys.action("e", "export", "export", tooltip="save the charts as SVG"),
    ]

    def __init__(self, export_to: str = "imbalance", order: Order = "worst") -> None:
        super().__init__()
        self._export_to, self._order = export_to, order
        self._drawings: Drawings | None = None
        self._index = 0
        self._chosen = _ALL
        self._verdict, self._bar = Banner(), _PageBar()
        self._ranks = StackedRows(_WARMING_UP, title="time per rank", id="ranks")
        self._times = Plot(_WARMING_UP, title="time per batch", id="batches")
        self._lengths = Plot("", id="lengths")
        self._spreads = StackedColumns(_WARMING_UP)
        self._heat = HeatMap(_WARMING_UP, title="each rank's work, as a multiple of the batch's median", id="heat")
        self._best = StackedGroups(title="as it is, and perfectly balanced", id="best")
        self._figures = TextPane(title="figures", id="figures")
        self._spread_page = Vertical(self._lengths, self._spreads, id="spread", classes="panel")
        self._spread_page.border_title = _SPREAD
        self._pages = Container(
            self._ranks, self._heat, self._times, self._spread_page, self._best, self._figures, id="pages"
        )

    def compose(self) -> ComposeResult:
        yield from (self._verdict, self._bar, self._pages)

    def show(self, drawings: Drawings) -> None:
        if drawings is self._drawings:
            return
        is_first, self._drawings = self._drawings is None, drawings
        self._best.show(drawings.parts, drawings.groups, drawings.unit)
        self._show_one(drawings.traces[self._index])
        if is_first:
            self.refresh_bindings()

    def _show_one(self, drawing: Drawing) -> None:
        run, spreads, heat = drawing.run, drawing.spreads, drawing.heat
        name = f"{run.layout.name}: " if len(self._runs) > 1 else ""
        self._verdict.show(_SEVERITIES.get(run.verdict.cause, "info"), name + run.sentences[0])
        self._bar.summary = run.summary
        self._bar.redraw()
        by_host = self._order == "host" and "host" in drawing.bars
        self._ranks.set_title("time per host: its slowest rank" if by_host else "time per rank")
        self._ranks.show(drawing.phases, drawing.bars["host" if by_host else "worst"], "s")
        self._times.show(drawing.times)
        self._lengths.show(drawing.lengths)
        self._lengths.display = len({*spreads.tracelen["largest"], *spreads.tracelen["smallest"]}) > 1
        self._spread_page.border_title = f"input length; below, {_SPREAD}" if self._lengths.display else _SPREAD
        self._pages.set_class(run.ranks <= _FEW_RANKS, "few")
        values, total = np.array(list(spreads.stacked.values())).T, ("whole batch", spreads.lines["total"])
        self._spreads.show(list(spreads.stacked), spreads.seqnos, values, "ms", over=total)
        self._heat.show(heat.values, heat.ranks, heat.seqnos, (1, heat.hottest), "times the median")
        self._figures.show(drawing.figures)

    @property
    def _runs(self) -> list[Imbalance]:
        return [drawing.run for drawing in self._drawings.traces] if self._drawings else []

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        has_room = self.size.width >= _ROOM_FOR_ALL[0] and self.size.height >= _ROOM_FOR_ALL[1]
        pages = self._bar.pages = (_ALL, *PAGES) if has_room else PAGES
        page = self._bar.page = self._chosen if self._chosen in pages else pages[0]
        self._bar.redraw()
        self._pages.set_class(page == _ALL, _ALL)
        had_focus = self.has_focus_within
        for child in self._pages.children:
            child.display = page in (_ALL, child.id)
        if had_focus:
            shown = self._pages.get_child_by_id(PAGES[0] if page == _ALL else page)
            self.screen.set_focus(shown if shown.can_focus else self)

    def on_focus(self) -> None:
        self._arrange()

    def on__page_bar_chosen(self, event: _PageBar.Chosen) -> None:
        self._chosen = event.page
        self.screen.set_focus(self)
        self._arrange()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "group":
            return self._drawings is not None and "host" in self._drawings.traces[self._index].bars
        return len(self._runs) > (action == "next_trace")

    def action_turn(self, by: int) -> None:
        pages = self._bar.pages
        self._chosen = pages[(pages.index(self._bar.page) + by) % len(pages)]
        self._arrange()

    def action_group(self) -> None:
        self._order = "host" if self._order == "worst" else "worst"
        self._chosen = _ALL if self._bar.page == _ALL else PAGES[0]
        self._show_again()

    def action_next_trace(self) -> None:
        self._index = (self._index + 1) % len(self._runs)
        self._show_again()

    def _show_again(self) -> None:
        assert self._drawings
        self._show_one(self._drawings.traces[self._index])
        self._arrange()
        self.refresh_bindings()

    def action_export(self) -> None:
        def write(runs: list[Imbalance], folder: Path) -> str:
            return f"Wrote {write_charts(runs, folder, self._order)} charts to {folder}."

        def start(folder: str | None) -> None:
            if folder:
                self._export_to, path = folder, Path(os.path.expanduser(folder))
                app_of(self).carry_out("writing charts", asyncio.to_thread(write, self._runs, path))

        question = "The folder for the charts, as SVG. Charts already in it are replaced."
        self.app.push_screen(Prompt("Export", question, self._export_to), start)
