"""The test of hosts: the links as a matrix, each host's own figures, and the suspects."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api import load_test
from rankwatch.api.hosts import Connections
from rankwatch.api.load_test import Cell, HostFigures, LoadReport
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job
from rankwatch.structs import replace
from rankwatch.tui import keys
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.form import Field, Form, Values
from rankwatch.tui.screens.hosts.check import JOB_FIELDS
from rankwatch.tui.screens.surveying import SurveyingScreen
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane

_FIELDS = (
    Field("all_reduce", "--all-reduce", "switch", False, help="Also time PyTorch's all-reduce between pairs."),
    Field("subnet", "--subnet", placeholder="10.1.0.0/16", help="The network to test; by default, that of SSH."),
    *JOB_FIELDS,
)
_GAUGE, _FIGURE = 8, 6  # cells
_MOST_COLUMNS, _MOST_SUSPECT_COLUMNS = 24, 4


class LoadTestScreen(SurveyingScreen):
    HELP = (
        "The test loads the hosts for some seconds. In the matrix, each row sends to each column, and a full bar is a "
        "typical link. Where not all columns fit, the suspects' stay. What is marked ! is well below the rest."
    )
    DEFAULT_CSS = "LoadTestScreen TextPane { height: auto; max-height: 25%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        keys.action("r", "again", "test again"),
        Binding("m", "measure", "measure", tooltip="show throughput, latency or all-reduce in the matrix"),
        keys.action("e", "options", "options", tooltip="add an all-reduce, or choose the network"),
    ]

    def __init__(self, hosts: Sequence[Host], connections: Connections | None = None) -> None:
        super().__init__(connections=connections)
        self._hosts = list(hosts)
        self._typed: Values = {}
        self._report = LoadReport((), ())
        self._measure = 0
        self._banner = Banner()
        self._matrix: Table[HostFigures] = Table([], key=lambda host: host.name, empty="No figures yet.", title="links")
        self._figures: Table[HostFigures] = Table([], key=lambda host: host.name, empty="", title="hosts")
        self._notes = TextPane()

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._matrix, self._figures, self._notes)

    def on_mount(self) -> None:
        self._matrix.focus()
        self.title_bar.show(Text("test", "bold"), fold(host.label for host in self._hosts))
        self.action_again()

    def action_again(self) -> None:
        self.run_worker(self._test(), exclusive=True)

    def action_measure(self) -> None:
        self._measure += 1
        self._draw(self._report)

    def action_options(self) -> None:
        def build(values: Values) -> Values:
            if subnet := str(values["subnet"]).strip():
                load_test.read_subnet(subnet)
            return values

        def use(values: Values | None) -> None:
            if values:
                self._typed = values
                self.action_again()

        fields = [replace(field, value=self._typed.get(field.name, field.value)) for field in _FIELDS]
        self.app.push_screen(Form("Test with", fields, build, submit="test"), use)

    async def _test(self) -> None:
        def typed(name: str) -> str | None:
            return str(self._typed.get(name, "")).strip() or None

        def progress(step: str, report: LoadReport) -> None:
            self._banner.show("info", f"Testing {step}…")
            self._draw(report)

        self._banner.show("info", "Logging in…")
        job = Job([], self._hosts, cwd=typed("cwd"), setup=typed("setup"), conda=typed("conda"), python=typed("python"))
        subnet = load_test.read_subnet(given) if (given := typed("subnet")) else None
        participants = await load_test.gather_hosts(self.connections, self._hosts, subnet)
        all_reduce = bool(self._typed.get("all_reduce"))
        warning = load_test.busy_warning(participants, all_reduce)
        if warning and not await self.app.push_screen_wait(Confirm("Test hosts that are in use?", warning, yes="test")):
            self._banner.show("info", "Nothing was tested.", [("r", "test again")])
            return
        self.show(await load_test.load_test(self.connections, participants, job, all_reduce, progress))

    def show(self, report: LoadReport) -> None:
        named = f" Look at {fold(suspect.host for suspect in report.suspects)}." if report.suspects else ""
        self._banner.show("bad" if report.suspects else "good", load_test.summary(report) + named)
        self._draw(report)

    def _draw(self, report: LoadReport) -> None:
        self._report = report
        suspects = {suspect.host for suspect in report.suspects}
        width = min(24, max([4, *(len(host.name) for host in report.hosts)])) + 2
        name = Column[HostFigures]("host", partial(_name, suspects), width)
        self._draw_matrix(replace(name, title="from"))
        figures = [
            Column[HostFigures](heading, partial(_figure, cells), len(heading), right=True)
            for heading, cells in load_test.host_table(report).items()
        ]
        address = Column[HostFigures]("address", lambda host: Text(host.address or "", "muted"), 15, drop=1)
        self._figures.show(report.hosts, [name, address, *figures])
        reasons = [Text.assemble((f"{suspect.host}: ", "bold bad"), suspect.reason) for suspect in report.suspects]
        self._notes.show(Text("\n").join([*reasons, *(Text.assemble((note, "muted")) for note in report.notes)]))

    def _draw_matrix(self, first: Column[HostFigures]) -> None:
        report = self._report
        if not (measures := load_test.link_measures(report)):
            self._matrix.show(())
            return
        measure = measures[self._measure % len(measures)]
        cells = load_test.matrix(report, measure)
        kept = [suspect.host for suspect in report.suspects[:_MOST_SUSPECT_COLUMNS]]
        receivers = [host.name for at, host in enumerate(report.hosts) if at < _MOST_COLUMNS or host.name in kept]
        room = (self.size.width - first.width - 4) // len(receivers) - _FIGURE - 4
        gauge = 0 if measure.lower_is_better or room < 3 else min(_GAUGE, room)
        columns = [
            Column[HostFigures](
                f"to {receiver}",
                partial(_link, cells, receiver, gauge),
                max(gauge + _FIGURE + 2, min(16, len(receiver) + 3)),
                drop=0 if receiver in kept else 1,
            )
            for receiver in receivers
        ]
        self._matrix.set_title(f"{measure.name} in {measure.unit}")
        self._matrix.show(report.hosts, [first, *columns])

    def on_resize(self) -> None:
        self._draw(self._report)


def _name(suspects: set[str], host: HostFigures) -> Text:
    return state_mark("failed", host.name) if host.name in suspects else Text(f"  {host.name}")


def _marked(cell: Cell) -> Text:
    return Text(f"{cell.text} !", "bold bad") if cell.is_poor else Text(f"{cell.text}  ")


def _figure(cells: dict[str, Cell], host: HostFigures) -> Text:
    return _marked(cells[host.name])


def _link(cells: dict[tuple[str, str], Cell], receiver: str, gauge: int, host: HostFigures) -> Text:
    if not (cell := cells.get((host.name, receiver))):
        return Text("·", "faint")
    if not gauge or cell.share is None:
        return _marked(cell)
    full = min(gauge, max(1, round(gauge * cell.share)))
    bar = ("━" * full, "bad" if cell.is_poor else "accent")
    return Text.assemble(bar, ("─" * (gauge - full), "faint"), " ", _marked(cell))
