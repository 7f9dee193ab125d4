"""The list of runs."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch import settings
from rankwatch.api.results import RunState, RunStatus
from rankwatch.api.unsupervised import Unsupervised, find_unsupervised
from rankwatch.errors import RankwatchError, describe
from rankwatch.hosts.host import Host
from rankwatch.hosts.resolve import resolve
from rankwatch.job.job import DEFAULT_TRANSPORT, Job
from rankwatch.job.repeating import options_as_text
from rankwatch.text import plural
from rankwatch.tui import keys
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run import actions
from rankwatch.tui.screens.runs import launch
from rankwatch.tui.screens.runs import rows as run_rows
from rankwatch.tui.screens.runs.compare import CompareScreen
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.bars import Banner, KeyStrip
from rankwatch.tui.widgets.table import Table
from rankwatch.tui.widgets.text_pane import EmptyState, TextPane

_READ_EVERY_S, _ASK_HOSTS_EVERY_S = 1, 6
_MOST_COMPARED = 16
_PLACES = (("h", "hosts"), ("p", "stale processes"), ("b", "benchmarks"), ("e", "experiments"))
_FIRST_STEPS = "Press d for a one-minute demo on this machine,\nor n to launch a job of your own.\n\nFrom a shell: "
_FROM_A_SHELL = "rankwatch run -H n1,n2 -- python train.py"


class RunsScreen(BaseScreen[None]):
    HELP = (
        "Every stored run, newest first. Kill, remove and compare take the marked runs, or else the one at the cursor."
    )
    AUTO_FOCUS = ""  # An empty list's table is hidden, and must not get it.
    DEFAULT_CSS = """
    RunsScreen TextPane { height: 6; }
    RunsScreen EmptyState { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        keys.action("n", "new", "new", tooltip="launch a new run, like this one"),
        keys.action("k", "kill", "kill"),
        keys.action("r", "restart", "restart"),
        keys.action("x", "remove", "remove"),
        Binding("c", "compare", "compare", tooltip="compare the marked runs"),
        keys.action("d", "demo", "demo", tooltip="launch the demo"),
        Binding("h", "hosts", "hosts", show=False, tooltip="hosts and host lists"),
        Binding("p", "stale", "stale", show=False, tooltip="stale processes on its hosts"),
        Binding("b", "benchmarks", "benchmarks", show=False, tooltip="scaling sweeps and benchmarks"),
        Binding("e", "experiments", "experiments", show=False, tooltip="experiments, by group"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._statuses: list[RunStatus] = []
        self._drawn: object = None
        self._waiting: list[Unsupervised] = []
        self._typed: dict[str, str | bool] = {}
        self._typed_from: Job | None = None
        self._banner, self._details = Banner(), TextPane(title="")
        self._empty = EmptyState("No runs yet")
        self._table: Table[RunStatus] = Table(
            [],
            key=lambda status: status.id,
            empty="",
            search=lambda status: f"{status.name} {status.id} {status.state}",
            multi=True,
            title="runs",
        )

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, KeyStrip(_PLACES), self._empty, self._table, self._details)

    def on_mount(self) -> None:
        self._table.focus()
        self._empty.show("No runs yet", _FROM_A_SHELL if self.base_app.read_only else _FIRST_STEPS + _FROM_A_SHELL)
        self.keep_up(self._look, _READ_EVERY_S)
        self.keep_up(self._look_for_waiting, _ASK_HOSTS_EVERY_S)
        if not self.base_app.read_only:
            self.run_worker(self._look_at_unsupervised())

    def on_screen_resume(self) -> None:
        self._drawn = None

    async def _look(self) -> None:
        try:
            self.show(*await asyncio.to_thread(self.base_app.client.stored_runs))
        except (RankwatchError, OSError) as error:
            self._drawn = None
            self._banner.show("bad", f"The runs cannot be read: {describe(error)}")

    async def _look_for_waiting(self) -> None:
        """Sweeps and experiments that have lost their supervisor."""
        with contextlib.suppress(OSError):
            self._waiting = await asyncio.to_thread(find_unsupervised)

    async def _look_at_unsupervised(self) -> None:
        """Nobody else reports on them. Only those that answer are asked often."""
        silent: set[str] = set()
        while True:
            await asyncio.sleep(_READ_EVERY_S)
            if self.is_current and (statuses := [status for status in self._statuses if status.id not in silent]):
                with contextlib.suppress(RankwatchError, OSError):
                    seen = await self.base_app.client.refreshed([status for status in statuses if not status.finished])
                    silent |= {
                        status.id for status in seen if status.state == RunState.UNKNOWN and not status.supervised
                    }
                await asyncio.sleep(_ASK_HOSTS_EVERY_S - _READ_EVERY_S)

    def show(self, statuses: list[RunStatus], problems: list[str], now: float | None = None) -> None:
        now, doing = now or time.time(), dict(self.base_app.doing)
        if self._drawn == (drawn := (statuses, problems, self._waiting, doing, now // 20)):
            return
        self._drawn, self._statuses = drawn, statuses
        for status in statuses:
            self.base_app.alert(status)
        live = Counter(status.state for status in statuses if not status.finished)
        self.title_bar.show(plural(len(statuses), "run"), *(state_mark(s, f"{n} {s}") for s, n in live.most_common()))
        if problems:
            self._banner.show("warn", f"{plural(len(problems), 'run')} cannot be read. {problems[0]}")
        elif self._waiting:
            first = self._waiting[0]
            key = ("b", "benchmarks") if first.kind == "sweep" else ("e", "experiments")
            self._banner.show("warn", str(first), [key])
        else:
            self._banner.clear()
        self._table.show(statuses, run_rows.columns(statuses, doing, now))
        if self.base_app.last_opened and self.is_active:
            self._table.move_to(self.base_app.last_opened)
            self.base_app.last_opened = None
        if self._empty.display != (not statuses):
            self._empty.display, self._table.display, self._details.display = (
                not statuses,
                bool(statuses),
                bool(statuses),
            )
            self.set_focus(self._table if statuses else None)
        self.on_table_highlighted()

    def on_table_highlighted(self) -> None:
        status = self._table.current
        self._details.set_title(f"{status.name} ({status.id})" if status else "")
        try:
            self._details.show(run_rows.details(status, self.base_app.client.job_of(status.id)) if status else "")
        except RankwatchError as error:
            self._details.show(Text(str(error), "bad"))
        self.refresh_bindings()

    def on_table_selected(self, event: Table.Selected) -> None:
        with self.base_app.failure_noticed():
            self.base_app.open_run(self.base_app.client.run(event.item.id))

    def _chosen(self) -> list[RunStatus]:
        statuses = self._table.marked or filter(None, [self._table.current])
        return [status for status in statuses if status.id not in self.base_app.doing]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "kill":
            return any(status.can_be_killed for status in self._chosen())
        if action == "remove":
            return any(status.finished for status in self._chosen())
        if action == "restart":
            status = self._table.current
            return bool(
                status and status.started and status.state != RunState.STARTING and status.id not in self.base_app.doing
            )
        if action == "compare":
            return len(self._statuses) > 1
        return super().check_action(action, parameters)

    def action_new(self, hosts: str | None = None) -> None:
        """The form starts from the run at the cursor, unless that is the demo's or a workflow's."""
        with self.base_app.failure_noticed():
            status = self._table.current
            job = self.base_app.client.job_of(status.id) if status else None
            if job and (job.workload or job.tags):
                job = None
            if job != self._typed_from:
                self._typed, self._typed_from = options_as_text(job) if job else {}, job
            if hosts:
                self._typed |= {"hosts": hosts, "hostfile": ""}
            self.ask(launch.ask_new_run(self.base_app, self._typed, job))

    def action_demo(self) -> None:
        self.ask(launch.ask_demo(self.base_app))

    def action_kill(self) -> None:
        self.ask(actions.ask_kill(self.base_app, [status for status in self._chosen() if status.can_be_killed]))

    def action_remove(self) -> None:
        self.ask(actions.ask_remove(self.base_app, [status for status in self._chosen() if status.finished]))

    def action_restart(self) -> None:
        if status := self._table.current:
            self.ask(actions.ask_restart(self.base_app, status))

    def action_compare(self) -> None:
        if 2 <= len(marked := self._table.marked) <= _MOST_COMPARED:
            self.app.push_screen(CompareScreen(self.base_app.client, marked))
        else:
            self.base_app.notice(f"Mark 2 to {_MOST_COMPARED} runs with space, and press c again.")

    def action_hosts(self) -> None:
        from rankwatch.tui.screens.hosts import HostsScreen

        hosts, transport = self._hosts_of_live_runs()
        self.app.push_screen(HostsScreen(self.action_new, hosts, transport, "live runs"))

    def _hosts_of_live_runs(self) -> tuple[list[Host], str]:
        """With their transport. The saved lists will share it, so only runs over SSH with today's config count."""
        hosts: dict[str, Host] = {}
        transport = None
        for status in (status for status in self._statuses if not status.finished):
            with contextlib.suppress(RankwatchError):
                job, used = self.base_app.client.job_of(status.id), {host.name for host in status.hosts}
                if (
                    job.transport in ("asyncssh", "ssh")
                    and job.ssh_config == settings.ssh_config()
                    and not job.slurm_job
                ):
                    transport = transport or job.transport
                    hosts |= {host.label: host for host in (*job.hosts, *job.spare) if host.label in used}
        is_elsewhere = any(not host.is_local for host in hosts.values())
        return (list(hosts.values()), transport) if transport and is_elsewhere else ([], DEFAULT_TRANSPORT)

    def action_benchmarks(self) -> None:
        from rankwatch.tui.screens.benchmarks.listing import BenchmarksScreen

        self.app.push_screen(BenchmarksScreen())

    def action_experiments(self) -> None:
        from rankwatch.tui.screens.experiments.groups import GroupsScreen

        self.app.push_screen(GroupsScreen())

    def action_stale(self) -> None:
        from rankwatch.tui.screens.stale.screen import StaleScreen

        with self.base_app.failure_noticed():
            jobs = [self.base_app.client.job_of(status.id) for status in self._chosen()]
            hosts = list({host.label: host for job in jobs for host in job.hosts}.values())
            transport = jobs[0].transport if jobs else DEFAULT_TRANSPORT
            self.app.push_screen(StaleScreen(hosts or resolve(None, None, os.environ), transport=transport))
