"""The run screen's Hosts tab: what this run has on process of its hosts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.results import HostStatus, ProcessStatus, RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.hosts.ranges import fold_numbers
from rankwatch.text import number, percent, size
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.tab_body import TabBody
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane


class Row(NamedTuple):
    host: HostStatus
    processes: list[ProcessStatus]
    blame: list[str]

    def total(self, field: str, mean: bool = False) -> float | None:
        known = [value for process in self.processes if (value := getattr(process, field)) is not None]
        return sum(known) / (len(known) if mean else 1) if known else None


def _link(row: Row) -> Text:
    if row.host.reachable is None:
        return state_mark("starting", "asking")
    return state_mark("ok", "reachable") if row.host.reachable else state_mark("unreachable")


def _processes(row: Row) -> Text:
    counts = Counter(process.state for process in row.processes).most_common()[::-1]
    return Text("  ").join(state_mark(state, f"{count} {state}") for state, count in counts)


def _figure(title: str, field: str, show: Callable[[float | None], str], drop: int, mean: bool = False) -> Column[Row]:
    def cell(row: Row) -> Text:
        return Text(show(row.total(field, mean)), "" if row.host.reachable else "muted")

    return Column(title, cell, max(5, len(title)), right=True, drop=drop, sort=lambda row: row.total(field, mean))


def _columns(rows: Sequence[Row], has_gpus: bool) -> list[Column[Row]]:
    width = min(30, max([4, *(len(row.host.name) + bool(row.blame) for row in rows)]))
    gpu_columns = [_figure("gpu", "gpu_pct", percent, 1, mean=True), _figure("gpu mem", "gpu_mem", size, 4)]
    return [
        Column(
            "host",
            lambda row: Text(f"!{row.host.name}", "bold bad") if row.blame else row.host.name,
            width,
            sort=lambda row: row.host.name,
        ),
        Column("link", _link, 13),
        Column("ranks", lambda row: fold_numbers(p.rank for p in row.processes if p.role == "worker"), 9),
        Column("processes", _processes, max([9, *(_processes(row).cell_len for row in rows[:64])])),
        _figure("cpu", "cpu_pct", percent, 1),
        _figure("mem", "rss", size, 2),
        *(gpu_columns if has_gpus else []),
        _figure("speed/rank", "speed", number, 3, mean=True),
    ]


class HostsTab(TabBody):
    DEFAULT_CSS = "HostsTab TextPane { height: 6; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h", "vitals", "load and disks", tooltip="load, disks, GPUs and a shell on these hosts"),
    ]

    def __init__(self, run: AsyncRun) -> None:
        super().__init__()
        self._run = run
        self._table: Table[Row] = Table(
            [],
            key=lambda row: row.host.name,
            empty="No host has been asked yet.",
            search=lambda row: row.host.name,
            stay_on_top=True,
            title="this run's hosts",
        )
        self.main, self._details = self._table, TextPane(title="")
        self._shown: object = None

    def compose(self) -> ComposeResult:
        yield from (self._table, self._details)

    def show(self, status: RunStatus) -> None:
        if self._shown == (shown := (status.hosts, status.processes, status.suspects)):
            return
        self._shown = shown
        processes, blame = defaultdict(list), defaultdict(list)
        for process in status.processes:
            processes[process.host].append(process)
        for suspect in status.suspects:
            blame[suspect.host].append(suspect.reason)
        rows = [Row(host, processes[host.name], blame[host.name]) for host in status.hosts]
        rows.sort(key=lambda row: (not row.blame, row.host.reachable is not False))
        self._table.show(rows, _columns(rows, any(process.gpu_pct is not None for process in status.processes)))
        self._explain()

    def on_table_highlighted(self) -> None:
        self._explain()

    def _explain(self) -> None:
        if row := self._table.current:
            lines = [Text.assemble((row.host.problem, "warn"))] if row.host.problem else []
            lines += [Text.assemble((f"Suspect: {reason}", "bad")) for reason in row.blame[:3]]
            pids = ", ".join(f"{process.name} (pid {process.pid or 'unknown'})" for process in row.processes[:64])
            self._details.set_title(row.host.name)
            self._details.show(Text("\n").join([*lines, Text(pids)]))

    def on_table_selected(self) -> None:
        self.action_vitals()

    def action_vitals(self) -> None:
        from rankwatch.tui.screens.hosts import HostsScreen

        run = self._run
        hosts = run.plan().hosts if run.count_attempts() else run.job.hosts
        self.app.push_screen(HostsScreen(hosts=hosts, transport=run.job.transport))
