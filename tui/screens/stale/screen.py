"""Stale processes: jobs above, the chosen job's trees below."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch import text
from rankwatch.api.hosts import Connections
from rankwatch.api.stale import GRACE_S, StaleJob, StaleProcess, Survey, Watch, check_pattern, diagnose, end, extent
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.job.job import DEFAULT_TRANSPORT
from rankwatch.tui import keys
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.form import Field, Form, Values
from rankwatch.tui.screens.stale import rows as stale_rows
from rankwatch.tui.screens.surveying import SurveyingScreen
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.table import Table
from rankwatch.tui.widgets.text_pane import TextPane

_MATCH_HELP = "A regular expression to find in your jobs' commands. Leave it empty for what ended runs have left."


class StaleScreen(SurveyingScreen):
    """A pattern that is no regular expression raises InputError here, before anything is shown."""

    HELP = (
        "What ended runs have left; with a match, your jobs that have such a command, whatever started them. "
        "A live run is never listed. Among the jobs, k ends the marked ones or the one at the cursor. "
        "Among the processes, it ends those with their descendants."
    )
    DEFAULT_CSS = """
    StaleScreen #processes { height: 2fr; }
    StaleScreen #command { height: auto; max-height: 3; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        keys.action("k", "kill", "kill"),
        Binding("m", "match", "match", tooltip="find jobs that rankwatch did not start"),
        Binding("w", "why", "why", tooltip="see whether this job hangs, and who holds it up"),
        Binding("r", "again", "look again"),
    ]

    def __init__(
        self,
        hosts: Sequence[Host],
        match: str | None = None,
        transport: str = DEFAULT_TRANSPORT,
        connections: Connections | None = None,
    ) -> None:
        super().__init__(transport, connections)
        if match is not None:
            check_pattern(match)
        self._hosts, self._match = list(hosts), match
        self._watch: Watch | None = None
        self._drawn = 0
        self._outcome, self._trouble = Banner(), Banner()
        self._jobs: Table[StaleJob] = Table([], key=lambda job: job.id, multi=True, title="jobs")
        self._processes: Table[StaleProcess] = Table(
            [], key=lambda p: (p.machine, p.pid, p.started), search=lambda p: p.command, multi=True, id="processes"
        )
        self._command = TextPane(id="command")
        self._command.can_focus = False

    def compose_body(self) -> ComposeResult:
        yield from (self._outcome, self._trouble, self._jobs, self._processes, self._command)

    def on_mount(self) -> None:
        self._jobs.focus()
        self.set_interval(0.2, self._draw)
        self.action_again()

    def action_again(self) -> None:
        self._look(afresh=True)

    def _look(self, afresh: bool) -> None:
        earlier, self._watch = self._watch, Watch(self.connections, self._hosts, self._match)
        if earlier and earlier.match == self._match:
            self._watch.rounds.carry_on(earlier.rounds, failures=not afresh)
        self._drawn = -1
        self.run_worker(self._watch.rounds.run(), group="survey", exclusive=True)
        self._draw()

    def _draw(self) -> None:
        if self._watch and self._drawn != self._watch.rounds.changes:
            self._drawn = self._watch.rounds.changes
            self.show(self._watch.survey(), self._watch.rounds.awaited)

    def show(self, found: Survey, awaited: Sequence[Host] = ()) -> None:
        counted = sum(len(job.processes) for job in found.jobs)
        self.title_bar.show(
            Text("stale", "bold"),
            fold(host.label for host in self._hosts),
            Text(f"match {self._match}" if self._match else "", "accent"),
            text.plural(counted, "process", "processes") if counted else "",
            right=Text(f"waiting for {text.plural(len(awaited), 'host')}" if awaited else "", "muted"),
        )
        if found.errors:
            silent = fold(host.label for host in found.errors)
            self._trouble.show("warn", f"Nothing is known of {silent}. {next(iter(found.errors.values()))}")
        else:
            self._trouble.clear()
        self._jobs.empty = self._nothing(found, awaited)
        self._jobs.show(found.jobs, stale_rows.job_columns(found.jobs))
        self._show_processes()
        self.refresh_bindings()

    def _nothing(self, found: Survey, awaited: Sequence[Host]) -> str:
        asked = fold(host.label for host in self._hosts if host not in found.errors and host not in awaited)
        if not asked:
            return "Looking…" if awaited else "No host could be asked. Press r to try again."
        if self._match:
            return f"None of your jobs on {asked} matches.\nPress m to change the pattern."
        return f"Nothing is left over on {asked}.\nPress m to find jobs that rankwatch did not start."

    def _show_processes(self) -> None:
        job = self._jobs.current
        self._processes.display = self._command.display = job is not None
        if job:
            self._processes.set_title(f"{job.id}: {job.reason}")
            self._processes.show(job.processes, stale_rows.process_columns(job))
            self._show_command()

    def _show_command(self) -> None:
        """In full: what tells two jobs apart is often at its end."""
        process = self._processes.current
        self._command.show(Text(process.command if process else "", "muted"))

    def on_table_highlighted(self, event: Table.Highlighted) -> None:
        if event.table is self._jobs:
            self._show_processes()
        else:
            self._show_command()

    def on_table_selected(self) -> None:
        self._processes.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self._jobs.rows) if action in ("kill", "why") else super().check_action(action, parameters)

    def action_match(self) -> None:
        def build(values: Values) -> str:
            if pattern := str(values["match"]).strip():
                check_pattern(pattern)
            return pattern

        def use(pattern: str | None) -> None:
            if pattern is not None:
                self._match = pattern or None
                self._outcome.clear()
                self.action_again()

        field = Field("match", "--match", value=self._match or "", placeholder="train.py", help=_MATCH_HELP)
        self.app.push_screen(Form("Find jobs", [field], build, submit="find"), use)

    def _chosen(self) -> list[StaleProcess]:
        job, process = self._jobs.current, self._processes.current
        if job and process and self._processes.has_focus:
            return list(dict.fromkeys(below for top in self._processes.marked or [process] for below in job.tree(top)))
        return [member for chosen in self._jobs.marked or ([job] if job else []) for member in chosen.processes]

    def action_kill(self) -> None:
        if processes := self._chosen():
            self.run_worker(self._kill(processes), group="kill")

    async def _kill(self, processes: list[StaleProcess]) -> None:
        which = extent(processes)
        if await self.app.push_screen_wait(Confirm(f"Kill {which}?", stale_rows.listing(processes), yes="kill")):
            self._outcome.show("info", f"Ending {which}: TERM now, KILL after {GRACE_S:g} s…")
            self.base_app.carry_out(f"ending {which}", self._end(processes, which))

    async def _end(self, processes: list[StaleProcess], which: str) -> str:
        """It goes on to KILL, and says how it went, also when the user has left this screen."""
        ending = await end(self.connections, processes)
        left = [f"pid {one.pid} on {one.host} survived SIGKILL (state {one.state})" for one in ending.survivors]
        problems = "; ".join([*left, *ending.errors.values()])
        words = f"Ended {which}. All are gone." if ending.confirmed else f"Not all are gone: {problems}"
        if self.is_attached and self.is_current and not self.base_app.is_leaving:
            self._outcome.show("good" if ending.confirmed else "bad", words)
            self._look(afresh=False)
            return ""
        if not ending.confirmed:
            raise RankwatchError(words)
        return words

    def action_why(self) -> None:
        if job := self._jobs.current:
            self.run_worker(self._diagnose(job), group="why", exclusive=True)

    async def _diagnose(self, job: StaleJob) -> None:
        self._outcome.show("info", f"Watching job {job.id} for a moment…")
        verdict = await diagnose(self.connections, job)
        findings = [
            f"{suspect.role} {'' if suspect.rank is None else f'{suspect.rank} on '}{suspect.host}: {suspect.reason}"
            for suspect in verdict.suspects
        ]
        self._outcome.show("warn" if findings else "info", f"Job {job.id}: {'; '.join(findings) or verdict.summary}")
