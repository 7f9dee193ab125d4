"""A log of any size, followed live."""

import re
import zlib
from dataclasses import dataclass
from typing import ClassVar, Unpack

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message

from rankwatch.api.logs import LogLine, LogText
from rankwatch.text import matcher
from rankwatch.tui.safe_text import centred, spread
from rankwatch.tui.theme import series
from rankwatch.tui.widgets.drawn import Options
from rankwatch.tui.widgets.log_pager import Page, Pager
from rankwatch.tui.widgets.searching import Searching

# A bare "error" is often the name of a metric, so it counts only before a colon and words.
_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|Traceback|Segmentation fault|Check failed)\b|(?:Error|Exception)(?::|$)"
    r"|\berror: [^\d\s]|^\[?[EF]\d{4} "
)
_WARNING = re.compile(r"\bWARN(?:ING)?\b|[Ww]arning:|^\[?W\d{4} ")
_HINTS = ("error", "fatal", "critical", "traceback", "fault", "failed", "exception", "warn")  # far quicker to rule out
_SIDE_STEP = 16


def _severity(start: str) -> str:
    lowered = start.lower()
    if start[:2].strip("[")[:1] not in "EFW" and not any(hint in lowered for hint in _HINTS):
        return ""
    return "bad" if _ERROR.search(start) else "warn" if _WARNING.search(start) else ""


class LogView(Searching):
    """`show(FileText(path))` or `show(MergedText(...))`. It follows the end until the user scrolls back.

    `/` finds the nearest match above; `n` goes on upwards, to older lines, and `N` downwards.
    `compact` gives the row that says "following" to the log.
    """

    DEFAULT_CSS = "LogView { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "find(True)", "older match"),
        Binding("N", "find(False)", "newer match"),
        Binding("left", "shift(-1)", "scroll left", show=False),
        Binding("right", "shift(1)", "scroll right", show=False),
    ]

    @dataclass
    class _Read(Message, bubble=False):
        source: LogText
        page: Page

    def __init__(
        self,
        source: LogText | None = None,
        empty: str = "No output yet.",
        compact: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.source, self.empty = source, empty
        self._compact = compact
        self.page: Page | None = None
        self._pager: Pager | None = None
        self._left = 0

    def show(self, source: LogText | None) -> None:
        """Switch to another log, at its end. Showing the same object again changes nothing."""
        if source is not self.source:
            self.source, self.page, self._left = source, None, 0
            if self.is_mounted:
                self._open()
            self.redraw()

    def _open(self) -> None:
        self._close()
        if (source := self.source) is not None:
            self._pager = Pager(source, lambda page: self.post_message(self._Read(source, page)))
            self._fit()

    def _close(self) -> None:
        if self._pager:
            self._pager.close()
        self._pager = None

    @property
    def _has_status(self) -> bool:
        return not self._compact or self.typing or bool(self.needle) or bool(self.page and not self.page.following)

    def _fit(self) -> None:
        if self._pager:
            self._pager.resize(max(0, self.size.height - self._has_status))

    def on_mount(self) -> None:
        self.call_later(self._open)

    def on_unmount(self) -> None:
        self._close()

    def on_resize(self) -> None:
        self._fit()

    def on_show(self) -> None:
        self._fit()

    def on_hide(self) -> None:
        if self._pager:
            self._pager.resize(0)

    def on_log_view__read(self, message: _Read) -> None:
        if message.source is self.source:
            had_status, self.page = self._has_status, message.page
            if had_status != self._has_status:
                self._fit()
            self.redraw()

    def move(self, lines: int) -> None:
        if self._pager:
            self._pager.scroll(lines)

    def needle_changed(self) -> None:
        self._fit()
        if self._pager:
            self._pager.search("" if self.typing else self.needle, True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self.needle) if action == "find" else super().check_action(action, parameters)

    def action_find(self, backwards: bool) -> None:
        if self._pager:
            self._pager.search(self.needle, backwards)

    def action_shift(self, direction: int) -> None:
        longest = max((len(line.text) for line in self.page.lines), default=0) if self.page else 0
        self._left = max(0, min(self._left + direction * _SIDE_STEP, longest - _SIDE_STEP))
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self.source is not None and self.page is None:
            return []
        page, room = self.page or Page(), max(1, height - self._has_status)
        lines = [self._line(line, width, line.position == page.match) for line in page.lines[-room:]]
        lines = (lines or centred(self.empty, width, room))[:room]
        return [*lines, *[Text()] * (room - len(lines)), self._status(page, width)]

    def _line(self, line: LogLine, width: int, is_match: bool) -> Text:
        text = Text(line.text, _severity(line.text[:300]))
        if self.needle:
            text.highlight_regex(matcher(self.needle), "reverse warn")
        shown = Text.assemble(("▸" if is_match else "‹" if self._left else " ", "accent"))
        if line.label:
            shown.append(line.label, series(zlib.crc32(line.label.encode()))).append(" │ ", "faint")
        is_whole = not self._left and len(line.text) <= 2 * width
        shown.append_text(text if is_whole else Text.assemble(text)[self._left : self._left + 2 * width])
        if not line.text[self._left + 2 * width :].strip():
            shown.rstrip()
        shown.truncate(width, overflow="ellipsis")
        return shown

    def _status(self, page: Page, width: int) -> Text:
        left = self.search_prompt() if self.typing or self.needle else Text()
        left.append(f"  {page.note}", "warn")
        if page.following:
            return spread(left, Text("↓ following " if page.lines else "", "muted"), width)
        return spread(
            left, Text.assemble(("‖ paused  ", "warn"), ("End", "bold accent"), (" follows ", "muted")), width
        )
