"""The lists of hosts, and each host's live figures."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from rankwatch.api.hosts import Rounds, Vitals, watch_vitals
from rankwatch.hosts import saved
from rankwatch.hosts.host import Host
from rankwatch.hosts.lists import HostList, host_lists
from rankwatch.hosts.write import to_spec
from rankwatch.job.job import DEFAULT_TRANSPORT
from rankwatch.text import plural
from rankwatch.tui import keys
from rankwatch.tui.screens.hosts import editing
from rankwatch.tui.screens.hosts.check import CheckScreen
from rankwatch.tui.screens.hosts.load_test import LoadTestScreen
from rankwatch.tui.screens.hosts.rows import HostRow, columns, details
from rankwatch.tui.screens.hosts.shell import open_shell
from rankwatch.tui.screens.stale.screen import StaleScreen
from rankwatch.tui.screens.surveying import SurveyingScreen
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.table import Column, Table
from rankwatch.tui.widgets.text_pane import TextPane


class HostsScreen(SurveyingScreen):
    """`on_launch` gets a spec for -H. `hosts`, such as a run's, are shown first, beside the saved lists."""

    HELP = (
        "Launch, check, test and stale take the marked hosts, or else all that are enabled. "
        "Tab goes to the lists, and enter opens one. The disk is the one that takes the logs."
    )
    DEFAULT_CSS = """
    HostsScreen #below { height: 40%; max-height: 12; }
    HostsScreen #lists { width: 24; }
    HostsScreen #details { width: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        keys.action("l", "launch", "launch", tooltip="launch a run on these hosts"),
        Binding("c", "check", "check", tooltip="check what differs between these hosts"),
        keys.action("t", "test", "test", tooltip="measure the network, CPU and disk of these hosts"),
        Binding("p", "stale", "stale", tooltip="stale processes on these hosts"),
        keys.action("s", "shell", "shell", tooltip="open a shell on this host"),
        keys.action("d", "switch", "disable", tooltip="disable or enable hosts"),
        keys.action("n", "new", "new", tooltip="make a list, from the marked hosts if any"),
        keys.action("e", "edit", "edit", tooltip="edit or rename this list"),
        keys.action("i", "import", "import", tooltip="import a host file"),
        keys.action("x", "delete", "delete list"),
        Binding("r", "again", "log in again", show=False),
    ]

    def __init__(
        self,
        on_launch: Callable[[str], None] | None = None,
        hosts: Sequence[Host] = (),
        transport: str = DEFAULT_TRANSPORT,
        title: str = "given hosts",
    ) -> None:
        super().__init__(transport)
        self._on_launch = on_launch
        self._given = [HostList(title, tuple(hosts))] if hosts else []
        self._shown = HostList("", ())
        self._rounds: Rounds[Vitals] | None = None
        self._banner = Banner()
        self._hosts: Table[HostRow] = Table(
            [], key=lambda row: row.host, search=lambda row: row.host.label, multi=True, empty="", title="hosts"
        )
        names: list[Column[HostList]] = [
            Column("name", lambda row: Text(row.title, "bold accent" if row is self._shown else ""), 8, flex=1),
            Column("hosts", lambda row: "?" if row.problem else f"{len(row.hosts):,}", 5, right=True),
        ]
        self._lists = Table(names, key=lambda row: row.title, empty="", title="lists", id="lists")
        self._details = TextPane(title="", id="details")

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._hosts)
        yield Horizontal(self._lists, self._details, id="below")

    def on_mount(self) -> None:
        self._hosts.focus()
        self._change(partial(asyncio.sleep, 0))
        self.set_interval(0.4, self._draw)

    def _change(self, change: Callable[[], Awaitable[str | None]]) -> None:
        """Make a change, read the lists again, and show the one that it names."""

        async def work() -> None:
            with self.base_app.failure_noticed():
                name = await change()
                lists = [*self._given, *await asyncio.to_thread(host_lists)]
                self._lists.show(lists)
                title = f"@{name}" if name else self._shown.title
                self._open(next((listed for listed in lists if listed.title == title), lists[0]))

        self.run_worker(work(), group="lists")

    def _open(self, shown: HostList, afresh: bool = False) -> None:
        earlier, self._shown = self._rounds, shown
        if afresh or not earlier or earlier.hosts != shown.enabled:
            self._rounds = watch_vitals(self.connections, shown.enabled)
            if earlier:
                self._rounds.carry_on(earlier, failures=not afresh)
            self.run_worker(self._rounds.run(), group="vitals", exclusive=True)
        self._lists.move_to(shown.title)
        self._hosts.set_title(shown.title)
        if shown.problem:
            self._banner.show("bad", shown.problem, [("x", "delete list")])
        elif len(self._lists.rows) == 1:
            self._banner.show("info", "No host lists are saved yet.", [("n", "new list"), ("i", "import a host file")])
        else:
            self._banner.clear()
        self.refresh_bindings()
        self._draw()

    def _draw(self) -> None:
        if rounds := self._rounds:
            now, off = time.monotonic(), self._shown.disabled
            ages = {host: now - at for host, at in rounds.answered_at.items()}
            answer, failure = rounds.answers.get, rounds.failures.get
            self.show([HostRow(h, h in off, answer(h), failure(h), ages.get(h)) for h in self._shown.hosts])

    def show(self, rows: list[HostRow]) -> None:
        self._hosts.show(rows, columns(rows))
        counts = (
            (sum(bool(row.live) for row in rows), "up", "good"),
            (sum(bool(row.failure) and not row.disabled for row in rows), "failing", "bad"),
            (sum(row.disabled for row in rows), "disabled", "muted"),
        )
        figures = (Text(f"{count:,} {word}", style) for count, word, style in counts if count)
        self.title_bar.show(Text(self._shown.title, "bold"), plural(len(rows), "host"), *figures)
        self._describe()

    def _describe(self) -> None:
        row = self._hosts.current
        self._details.set_title(row.host.label if row else "")
        self._details.show(details(row) if row else "")

    def on_table_highlighted(self) -> None:
        self._describe()

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.table is self._lists:
            self._open(event.item)
            self._hosts.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("switch", "edit", "delete"):
            return bool(self._shown.name and (self._shown.hosts or action == "delete"))
        if action in ("launch", "check", "test", "stale", "shell"):
            return bool(self._shown.hosts and (self._on_launch or action != "launch"))
        return super().check_action(action, parameters)

    def _marked(self) -> list[Host]:
        """In the list's order, which decides ranks, however the table is sorted."""
        marked = {row.host for row in self._hosts.marked}
        return [host for host in self._shown.hosts if host in marked]

    def _chosen(self) -> list[Host]:
        hosts = [host for host in self._marked() or self._shown.hosts if host not in self._shown.disabled]
        if not hosts:
            self.base_app.notice("These hosts are disabled. Press d to enable one.", "warn")
        return hosts

    def action_launch(self) -> None:
        if self._on_launch and (hosts := self._chosen()):
            self._on_launch(self._shown.title if self._shown.name and not self._marked() else to_spec(hosts))

    def action_check(self) -> None:
        if hosts := self._chosen():
            self.app.push_screen(CheckScreen(hosts, self.connections))

    def action_test(self) -> None:
        if hosts := self._chosen():
            self.app.push_screen(LoadTestScreen(hosts, self.connections))

    def action_stale(self) -> None:
        if hosts := self._chosen():
            self.app.push_screen(StaleScreen(hosts, connections=self.connections))

    def action_again(self) -> None:
        self._open(self._shown, afresh=True)

    async def action_shell(self) -> None:
        if row := self._hosts.current:
            await open_shell(self.base_app, self.connections, row.host)

    def action_switch(self) -> None:
        hosts = self._marked() or [row.host for row in [self._hosts.current] if row]
        if name := self._shown.name:
            disable = not self._shown.disabled.issuperset(hosts)
            self._change(partial(asyncio.to_thread, saved.set_disabled, name, hosts, disable))

    def action_new(self) -> None:
        self._change(partial(editing.edit, self.base_app, None, self._marked()))

    def action_edit(self) -> None:
        self._change(partial(editing.edit, self.base_app, self._shown.name, self._shown.hosts))

    def action_import(self) -> None:
        self._change(partial(editing.import_file, self.base_app))

    def action_delete(self) -> None:
        if name := self._shown.name:
            self._change(partial(editing.delete, self.base_app, name, self._shown))
