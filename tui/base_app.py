"""What every rankwatch app has: themes, fallbacks, read-only mode, notices, errands, help and the command palette."""

import asyncio
import os
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import ClassVar, TypeVar, cast

import textual.screen
from textual.actions import ActionParseResult
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.filter import LineFilter, Monochrome, NoColor
from textual.markup import escape
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.signal import Signal

from rankwatch.api.client import AsyncClient
from rankwatch.api.results import RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.errors import RankwatchError
from rankwatch.tui import ascii as ascii_fallback
from rankwatch.tui.alerts import Alerts, desktop_notice
from rankwatch.tui.dialogs.confirm import Choice
from rankwatch.tui.dialogs.help import HelpScreen
from rankwatch.tui.keys import is_forbidden, live_keys
from rankwatch.tui.prompter import AppPrompter
from rankwatch.tui.safe_text import wrap
from rankwatch.tui.theme import DARK, LIGHT, Look, Severity
from rankwatch.tui.widgets.bars import TabBar

# A key often takes two frames: one for the cursor, and one for what it selects. At 60 a second the second lags.
textual.screen.UPDATE_PERIOD = 1 / 240  # type: ignore[misc]

Result = TypeVar("Result")
_LEVELS: dict[Severity, SeverityLevel] = {
    "info": "information",
    "good": "information",
    "warn": "warning",
    "bad": "error",
}
_LONGEST_NOTICE, _WIDEST_NOTICE = 600, 100
_LONGEST_PASSING = 200  # A failure that takes more letters to tell stays until it is closed.
_NOT_IN_THE_PALETTE = ("command_palette", "escape", "move(", "page(", "step(", "shift(", "tab(")


def app_of(node: DOMNode) -> "BaseApp[object]":
    return cast("BaseApp[object]", node.app)


class BaseApp(App[Result]):
    """Subclass this and push `BaseScreen`s. Ctrl-C and Ctrl-Q call `action_quit`: override it to ask first.

    Add style with `CSS` or `DEFAULT_CSS`; a `CSS_PATH` of your own must list `*BaseApp.CSS_PATH` too.
    """

    TITLE = "rankwatch"
    CSS_PATH: ClassVar[list[str | PurePath]] = [Path(__file__).with_name("base.tcss")]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "help"),
        Binding("ctrl+p", "command_palette", "command palette", show=False, priority=True),
        Binding("ctrl+t", "switch_theme", "light or dark theme", show=False),
        Binding("ctrl+c,ctrl+q", "quit", "leave rankwatch", show=False, priority=True),
    ]

    def __init__(self, read_only: bool = False) -> None:
        super().__init__()
        self.read_only = read_only
        self.prompter = AppPrompter(self)
        self.client = AsyncClient(self.prompter, read_only)
        self.doing: dict[str, str] = {}  # by run: what is being done to it on the user's word
        self.last_opened: str | None = None
        self.touched: dict[str, AsyncRun] = {}  # the runs that were opened or acted on, by id
        self._alerts = Alerts()
        self.errands: dict[asyncio.Task[None], str] = {}  # those under way, and what each is doing
        self.errand_ended = Signal[None](self, "errand ended")
        self.is_leaving = False
        self._unseen: list[str] = []  # what errands had to say once the app was closing
        self.animation_level = "none"
        self._unicode = not ascii_fallback.wanted()
        self.fallbacks: list[LineFilter] = [] if self._unicode else [ascii_fallback.AsciiFilter()]
        if self.no_color:
            self.fallbacks.append(NoColor())
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = (LIGHT if os.environ.get("RANKWATCH_THEME") == "light" else DARK).name

    @property
    def look(self) -> Look:
        return Look(self.theme != LIGHT.name, not self.no_color, self._unicode)

    def notice(self, text: str, severity: Severity = "info") -> None:
        """Show a passing message; the text is never markup. Any thread may call this."""
        # A toast that has to wrap its own text comes out a row too short.
        lines = wrap(text[:_LONGEST_NOTICE], min(_WIDEST_NOTICE, self.size.width - 8))
        safe = "\n".join(line.plain.rstrip() for line in lines)
        self.notify(safe, severity=_LEVELS[severity], timeout=10 if severity == "bad" else 5, markup=False)

    @contextmanager
    def failure_noticed(self) -> Iterator[None]:
        """A failure that is not a bug ends the block, and is shown."""
        try:
            yield
        except (RankwatchError, OSError) as error:
            self.report(str(error), "bad")

    def carry_out(self, what: str, errand: Coroutine[object, object, str]) -> asyncio.Task[None]:
        """Do something that must not be cut short, such as a kill, and show the sentence that it returns.

        It outlasts its screen, and the app: the sentence is then printed.
        """

        async def work() -> None:
            try:
                with self.failure_noticed():
                    self.report(await errand, "good")
            except Exception as bug:
                self._handle_exception(bug)
            self.errand_ended.publish(None)

        task = asyncio.create_task(work())
        self.errands[task] = what
        task.add_done_callback(self.errands.pop)
        return task

    def report(self, words: str, severity: Severity) -> None:
        """An outcome that must not be missed: a notice, a dialog for a long failure, or a line after the app closes."""
        if self.is_leaving:
            self._unseen.append(words)
        elif severity == "bad" and (len(words) > _LONGEST_PASSING or "\n" in words):
            self.push_screen(Choice("It did not work", words, [], cancel="close"))
        elif words:
            self.notice(words, severity)

    def open_run(self, run: AsyncRun) -> None:
        """Show the run's screen, which closes `run` when it is left."""
        raise NotImplementedError

    def leave(self) -> None:
        """Close the app, and leave every run as it is."""
        self.exit()

    def alert(self, status: RunStatus) -> None:
        """Show it each status of a run: it rings when the run has stalled, failed or finished."""
        if news := self._alerts.news_in(status):
            self.bell()
            if self._driver and not self.is_headless:
                self._driver.write(desktop_notice(news, os.environ))

    def get_line_filters(self) -> Sequence[LineFilter]:
        # Textual answers NO_COLOR with greys, which are still colours.
        kept = [line_filter for line_filter in super().get_line_filters() if not isinstance(line_filter, Monochrome)]
        return [*kept, *self.fallbacks]

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        if is_forbidden(default_namespace or self, action if isinstance(action, str) else action[1]):
            return False
        return await super().run_action(action, default_namespace, namespaces)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for node, binding, labels in live_keys(screen):
            if not binding.action.startswith(_NOT_IN_THE_PALETTE):
                title = escape(f"{binding.tooltip or binding.description}  ({labels[0]})")
                yield SystemCommand(title, "", partial(self.run_action, binding.action, node))
        for tabs in screen.query(TabBar):
            for index, name in enumerate(tabs.names):
                yield SystemCommand(escape(f"go to {name}  ({index + 1})"), "", partial(tabs.select, index))

    def action_help(self) -> None:
        self.push_screen(HelpScreen(self.screen))

    def action_switch_theme(self) -> None:
        self.theme = LIGHT.name if self.look.dark else DARK.name
