"""The list of sweeps: where one is started, and found again."""

import asyncio
import time
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.text import plural
from rankwatch.tui.dialogs.confirm import Choice, Confirm
from rankwatch.tui.dialogs.form import Form
from rankwatch.tui.keys import action
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.benchmarks import forms
from rankwatch.tui.screens.benchmarks.base import sweep_mark
from rankwatch.tui.screens.benchmarks.kinds import screen_for
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.workflows.sweeps.recipes import demo_recipe
from rankwatch.workflows.sweeps.results import create_sweep
from rankwatch.workflows.sweeps.store import Recipe, find_sweep
from rankwatch.workflows.sweeps.view import SweepView, list_sweeps
from rankwatch.workflows.sweeps.wording import how_to_go_on, percent

_FORMS: dict[str, Callable[[], Form[Recipe]]] = {
    "s": forms.scale_form,
    "b": forms.bandwidth_form,
    "p": forms.sparse_form,
}
_KINDS = [
    ("s", "scale: how throughput grows with devices"),
    ("b", "bandwidth: how fast the kvstore moves gradients"),
    ("p", "sparse: where a linear model spends its time"),
    ("d", "demo: a small scaling sweep on this machine"),
]
_COLUMNS: list[Column[SweepView]] = [
    Column("id", lambda view: Text(view.id, "muted"), 7, drop=1),
    Column("kind", lambda view: view.kind, 9, sort=lambda view: view.kind),
    Column("name", lambda view: view.name, 16, flex=1, sort=lambda view: view.name),
    Column("state", lambda view: sweep_mark(view.state), 14, sort=lambda view: view.state),
    Column("done", lambda view: percent(view.done), 4, right=True),
    Column("started", lambda view: time.strftime("%Y-%m-%d %H:%M", time.localtime(view.created)), 16, drop=2),
    Column("results", lambda view: Text(view.out or "", "muted"), 24, flex=2, drop=3),
]


class BenchmarksScreen(BaseScreen[None]):
    HELP = "Scaling sweeps, bandwidth tests and sparse benchmarks. Each goes on when you leave its screen."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open"),
        action("n", "new", "new", tooltip="start a sweep or a benchmark"),
        action("x", "forget", "forget", tooltip="take this one off the list"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = Table(_COLUMNS, lambda view: view.id, "Looking…", title="sweeps and benchmarks")
        self._banner = Banner()

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._table)

    def on_mount(self) -> None:
        self.title_bar.show("benchmarks")
        self.keep_up(self._look)

    async def _look(self) -> None:
        advice = "`rankwatch demo scale` starts one." if self.base_app.read_only else "Press n to start one."
        try:
            views, self._table.empty = await asyncio.to_thread(list_sweeps), f"No sweep or benchmark yet. {advice}"
        except OSError as error:
            views, self._table.empty = [], f"The sweeps cannot be read: {error}."
        self._table.show(views)
        self._show_banner([view for view in views if view.state == "paused"])
        self.title_bar.show("benchmarks", plural(len(views), "sweep") * bool(views))
        self.refresh_bindings()

    def _show_banner(self, paused: list[SweepView]) -> None:
        if paused:
            view = paused[0]
            advice = how_to_go_on(view.kind, view.id) if self.base_app.read_only else "Open it, and it goes on."
            self._banner.show("warn", f"Sweep {view.id} is unsupervised. {advice}")
        else:
            self._banner.clear()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("open", "forget"):
            return (view := self._table.current) is not None and (action == "open" or view.finished)
        return super().check_action(action, parameters)

    def on_table_highlighted(self) -> None:
        self.refresh_bindings()

    def on_table_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if view := self._table.current:
            with self.base_app.failure_noticed():
                self.app.push_screen(screen_for(find_sweep(view.id)))

    @work
    async def action_new(self) -> None:
        key = await self.app.push_screen_wait(Choice("Start what?", "Each is made of ordinary runs.", _KINDS))
        with self.base_app.failure_noticed():
            recipe = demo_recipe({}) if key == "d" else None
            if key in _FORMS:
                recipe = await self.app.push_screen_wait(_FORMS[key]())
            if recipe:
                sweep, notes = await asyncio.to_thread(create_sweep, recipe)
                self.app.push_screen(screen_for(sweep))
                for note in notes:
                    self.base_app.notice(note)

    @work
    async def action_forget(self) -> None:
        if not (view := self._table.current):
            return
        with self.base_app.failure_noticed():
            sweep = find_sweep(view.id)
            files = f"Its results stay in {view.out}." if sweep.recipe.out else "Its result files are deleted."
            body = f"It leaves this list, and its runs stay. {files if view.out else ''}"
            if await self.app.push_screen_wait(Confirm(f"Forget {view.name}?", body, "forget it")):
                await asyncio.to_thread(sweep.remove)
