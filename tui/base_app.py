"""What every rankwatch app has: themes, fallbacks, read-only mode, notices, help and the command palette."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from textual.actions import ActionParseResult
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.filter import LineFilter, Monochrome, NoColor
from textual.markup import escape
from textual.notifications import SeverityLevel
from textual.screen import Screen

from rankwatch.text import printable
from rankwatch.tui import ascii as ascii_fallback
from rankwatch.tui.keys import is_forbidden, live_keys
from rankwatch.tui.screens.dialogs.help import HelpScreen
from rankwatch.tui.theme import DARK, LIGHT, Look, Severity
from rankwatch.tui.widgets.bars import TabBar

Result = TypeVar("Result")
_LEVELS: dict[Severity, SeverityLevel] = {
    "info": "information",
    "good": "information",
    "warn": "warning",
    "bad": "error",
}
_LONGEST_NOTICE = 600


class BaseApp(App[Result]):
    """Subclass this and push `BaseScreen`s. Ctrl-C and Ctrl-Q call `action_quit`: override it to ask first.

    Add style with `CSS` or `DEFAULT_CSS`; a `CSS_PATH` of your own must list `*BaseApp.CSS_PATH` too.
    """

    TITLE = "rankwatch"
    CSS_PATH: ClassVar[list[Any]] = [Path(__file__).with_name("base.tcss")]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "help"),
        Binding("ctrl+p", "command_palette", "command palette", show=False, priority=True),
        Binding("ctrl+t", "switch_theme", "light or dark theme", show=False),
        Binding("ctrl+c,ctrl+q", "quit", "leave rankwatch", show=False, priority=True),
    ]

    def __init__(self, read_only: bool = False) -> None:
        super().__init__()
        self.read_only = read_only
        self.animation_level = "none"
        self._unicode = not ascii_fallback.wanted()
        self.fallbacks: list[LineFilter] = [] if self._unicode else [ascii_fallback.AsciiFilter()]
        if self.no_color:
            self.fallbacks.append(NoColor())
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name

    @property
    def look(self) -> Look:
        return Look(self.theme != LIGHT.name, not self.no_color, self._unicode)

    def notice(self, text: str, severity: Severity = "info") -> None:
        """Show a passing message; the text is never markup. Any thread may call this."""
        safe = "\n".join(map(printable, text[:_LONGEST_NOTICE].splitlines()))
        self.notify(safe, severity=_LEVELS[severity], timeout=10 if severity == "bad" else 5, markup=False)

    def get_line_filters(self) -> Sequence[LineFilter]:
        # Textual answers NO_COLOR with greys, which are still colours.
        return [*(each for each in super().get_line_filters() if not isinstance(each, Monochrome)), *self.fallbacks]

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        if is_forbidden(default_namespace or self, action if isinstance(action, str) else action[1]):
            return False
        return await super().run_action(action, default_namespace, namespaces)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, binding, labels in live_keys(screen):
            if not binding.action.startswith(("command_palette", "move(", "page(", "step(", "shift(", "tab(")):
                title = escape(f"{binding.tooltip or binding.description}  ({labels[0]})")
                yield SystemCommand(title, "", partial(self.run_action, binding.action, node))
        for tabs in screen.query(TabBar):
            for index, name in enumerate(tabs.names):
                yield SystemCommand(escape(f"go to {name}  ({index + 1})"), "", partial(tabs.select, index))

    def action_help(self) -> None:
        self.push_screen(HelpScreen(self.screen))

    def action_switch_theme(self) -> None:
        self.theme = LIGHT.name if self.look.dark else DARK.name
