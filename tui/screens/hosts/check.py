"""The check: what a job would find on each host, and what differs."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.hosts import Connections, Finding, HostCheck, Report, check, compare
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job
from rankwatch.structs import replace
from rankwatch.tui import keys
from rankwatch.tui.dialogs.form import Field, Form, Values
from rankwatch.tui.screens.surveying import SurveyingScreen
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane

_STATES = {"good": "ok", "warn": "stalled", "bad": "failed"}
JOB_FIELDS = (
    Field("setup", "--setup", placeholder="module load cuda", help="Shell commands to run first on each host."),
    Field("conda", "--conda", help="A conda environment to activate."),
    Field("python", "--python", placeholder="python", help="The interpreter, by name or path."),
    Field("cwd", "--cwd", help="The working folder; by default the one that rankwatch was started in."),
)


class CheckScreen(SurveyingScreen):
    HELP = "Hosts that are alike share a row. The check imports no framework, and starts no job."
    DEFAULT_CSS = "CheckScreen TextPane { height: auto; max-height: 40%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "again", "check again"),
        keys.action("e", "options", "options", tooltip="try --setup, --conda, --python or --cwd"),
    ]

    def __init__(self, hosts: Sequence[Host], connections: Connections | None = None) -> None:
        super().__init__(connections=connections)
        self._job = Job([], list(hosts))
        self._arrived: list[HostCheck] = []
        self._drawn = 0
        self._advice: Sequence[str] = ()
        self._banner = Banner()
        self._table: Table[Finding] = Table(
            [], key=lambda row: (row.topic, row.text), empty="Checking…", stay_on_top=True, title="check"
        )
        self._notes = TextPane()

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._table, self._notes)

    def on_mount(self) -> None:
        self._table.focus()
        self.set_interval(0.2, self._show_progress)
        self.action_again()

    def action_again(self) -> None:
        self.run_worker(self._check(), exclusive=True)

    def action_options(self) -> None:
        def build(values: Values) -> Job:
            given = {name: str(value).strip() or None for name, value in values.items()}
            setup, conda, python, cwd = (given[name] for name in ("setup", "conda", "python", "cwd"))
            return replace(self._job, setup=setup, conda=conda, python=python, cwd=cwd)

        def use(job: Job | None) -> None:
            if job:
                self._job = job
                self.action_again()

        fields = [replace(field, value=getattr(self._job, field.name) or "") for field in JOB_FIELDS]
        self.app.push_screen(Form("Check with", fields, build, submit="check"), use)

    async def _check(self) -> None:
        given = (f"{field.label} {value}" for field in JOB_FIELDS if (value := getattr(self._job, field.name)))
        self.title_bar.show(Text("check", "bold"), fold(host.label for host in self._job.hosts), *given)
        self._arrived, self._drawn = [], -1
        self._show_progress()
        checks = await check(self.connections, self._job, self._arrived.append)
        self._drawn = len(self._arrived)
        self.show(compare(checks, self._job))

    def _show_progress(self) -> None:
        if self._drawn != len(self._arrived):
            self._drawn = len(self._arrived)
            self.show(compare(list({found.host: found for found in self._arrived}.values()), self._job))
            answered = {found.host for found in self._arrived}
            awaited = fold(host.label for host in self._job.hosts if host not in answered)
            self._banner.show("info", f"Waiting for {awaited}…" if awaited else "Trying the network between them…")

    def show(self, report: Report) -> None:
        firsts = {finding.topic: finding for finding in reversed(report.findings)}
        width = min(22, max([5, *(len(finding.hosts) for finding in report.findings)]))
        columns: list[Column[Finding]] = [
            Column("", lambda row: Text(row.topic if firsts[row.topic] is row else "", "bold"), 10),
            Column("hosts", lambda row: state_mark(_STATES[row.level], row.hosts), width + 2),
            Column("found", lambda row: Text(row.text, "" if row.level == "good" else row.level), 20, flex=1),
        ]
        self._advice = report.advice
        self._table.show(report.findings, columns)
        self._banner.show(report.level, report.summary)
        self._explain()

    def on_table_highlighted(self) -> None:
        self._explain()

    def _explain(self) -> None:
        row = self._table.current
        whole = [Text.assemble((f"{row.hosts}: ", "muted"), row.text)] if row else []
        self._notes.show(Text("\n").join([*whole, *(Text.assemble(("→ ", "accent"), line) for line in self._advice)]))
