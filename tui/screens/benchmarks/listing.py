"""The list of sweeps: where one is started, and found again."""

import asyncio
import time
from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.sweeps import (
    AsyncSweep,
    SweepKind,
    SweepStatus,
    create_sweep,
    how_to_go_on,
    list_sweeps,
    planning,
    wording,
)
from rankwatch.api.workflows import WorkflowState
from rankwatch.text import plural
from rankwatch.tui.dialogs.confirm import Choice, Confirm
from rankwatch.tui.keys import action
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.benchmarks import forms
from rankwatch.tui.screens.benchmarks.bandwidth import BandwidthScreen
from rankwatch.tui.screens.benchmarks.scale import ScaleScreen
from rankwatch.tui.screens.benchmarks.sparse import SparseScreen
from rankwatch.tui.screens.workflow import workflow_mark
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.table import Column, Table

SCREENS = {SweepKind.SCALE: ScaleScreen, SweepKind.BANDWIDTH: BandwidthScreen, SweepKind.SPARSE: SparseScreen}
_FORMS = {"s": forms.scale_form, "b": forms.bandwidth_form, "p": forms.sparse_form}
_KINDS = [
    ("s", "scale: how throughput grows with devices"),
    ("b", "bandwidth: how fast the kvstore moves gradients"),
    ("p", "sparse: where a linear model spends its time"),
    ("d", "demo: a small scaling sweep on this machine"),
]


def _columns(statuses: Sequence[SweepStatus]) -> list[Column[SweepStatus]]:
    names = min(32, max([4, *(cell_len(status.name) for status in statuses)]))
    states = max([5, *(len(workflow_mark(status.state)) for status in statuses)])
    return [
        Column("id", lambda status: Text(status.id, "muted"), 7, drop=1),
        Column("kind", lambda status: status.kind, 9, sort=lambda status: status.kind),
        Column("name", lambda status: status.name, names, sort=lambda status: status.name),
        Column("state", lambda status: workflow_mark(status.state), states, sort=lambda status: status.state),
        Column("done", lambda status: wording.percent(status.done), 4, right=True),
        Column("started", lambda status: time.strftime("%Y-%m-%d %H:%M", time.localtime(status.created)), 16, drop=2),
        Column("results", lambda status: Text(status.out or "", "muted"), 24, flex=1, drop=3),
    ]


class BenchmarksScreen(BaseScreen[None]):
    HELP = "Scaling sweeps, bandwidth tests and sparse benchmarks. Each goes on when you leave its screen."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", priority=True),
        action("n", "new", "new", tooltip="start a sweep or a benchmark"),
        action("x", "forget", "forget", tooltip="take this one off the list"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = Table(_columns([]), lambda status: status.id, "Looking…", title="sweeps and benchmarks")
        self._banner = Banner()

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._table)

    def on_mount(self) -> None:
        self.title_bar.show("benchmarks")
        self.keep_up(self._look)

    async def _look(self) -> None:
        advice = "`rankwatch demo scale` starts one." if self.base_app.read_only else "Press n to start one."
        try:
            statuses, self._table.empty = await asyncio.to_thread(list_sweeps), f"No sweep or benchmark yet. {advice}"
        except OSError as error:
            statuses, self._table.empty = [], f"The sweeps cannot be read: {error}."
        self._table.show(statuses, _columns(statuses))
        self._show_banner([status for status in statuses if status.state == WorkflowState.PAUSED])
        self.title_bar.show("benchmarks", plural(len(statuses), "sweep") if statuses else "")
        self.refresh_bindings()

    def _show_banner(self, paused: list[SweepStatus]) -> None:
        if paused:
            status = paused[0]
            advice = how_to_go_on(status.kind, status.id) if self.base_app.read_only else "Open it, and it goes on."
            self._banner.show("warn", f"Sweep {status.id} is unsupervised. {advice}")
        else:
            self._banner.clear()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("open", "forget"):
            return (status := self._table.current) is not None and (action == "open" or status.finished)
        return super().check_action(action, parameters)

    def on_table_highlighted(self) -> None:
        self.refresh_bindings()

    def on_table_selected(self) -> None:
        self.action_open()

    def _open(self, sweep_id: str) -> None:
        sweep = AsyncSweep(sweep_id, prompter=self.base_app.prompter, read_only=self.base_app.read_only)
        self.app.push_screen(SCREENS[sweep.plan.kind](sweep))

    def action_open(self) -> None:
        if status := self._table.current:
            with self.base_app.failure_noticed():
                self._open(status.id)

    @work
    async def action_new(self) -> None:
        key = await self.app.push_screen_wait(Choice("Start what?", "Each is made of ordinary runs.", _KINDS))
        with self.base_app.failure_noticed():
            plan = planning.plan_demo({}) if key == "d" else None
            if key in _FORMS:
                plan = await self.app.push_screen_wait(_FORMS[key]())
            if plan:
                sweep_id, notes = await asyncio.to_thread(create_sweep, plan)
                self._open(sweep_id)
                for note in notes:
                    self.base_app.notice(note)

    @work
    async def action_forget(self) -> None:
        if not (status := self._table.current):
            return
        with self.base_app.failure_noticed():
            sweep = AsyncSweep(status.id)
            files = f"Its results stay in {status.out}." if sweep.plan.out else "Its result files are deleted."
            body = f"It leaves this list, and its runs stay. {files if status.out else ''}"
            if await self.app.push_screen_wait(Confirm(f"Forget {status.name}?", body, "forget it")):
                await asyncio.to_thread(sweep.forget)
