"""The thread behind a log view. It does all the reading, and hands over finished pages."""

import queue
import threading
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from rankwatch.api.logs import LogLine, LogText

_POLL_SECONDS, _BUSY_POLL_SECONDS = 0.1, 0.25  # A log that has just grown is likely to go on, and drawing costs.
_FARTHEST_SCROLL = 10_000


class Page(Struct, frozen=True):
    lines: tuple[LogLine, ...] = ()
    following: bool = True
    match: int | None = None  # the position of the line that the last search found
    note: str = ""


class Pager:
    """Calls return at once and are carried out in order. Any call cancels a search that is under way."""

    def __init__(self, source: LogText, deliver: Callable[[Page], object]) -> None:
        self._source, self._deliver = source, deliver
        self._requests: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._height = 0
        self._top: int | None = None  # None follows the end
        self._match: int | None = None
        self._note = ""
        self._page: Page | None = None
        # A daemon, so that a disk that hangs cannot keep the app from leaving.
        threading.Thread(target=self._serve, name="log pager", daemon=True).start()

    def resize(self, height: int) -> None:
        """At a height of 0 the thread stops polling."""
        self._requests.put(partial(setattr, self, "_height", height))

    def scroll(self, lines: int) -> None:
        self._requests.put(partial(self._scroll, lines))

    def search(self, needle: str, backwards: bool) -> None:
        """Go to the next match. An empty needle forgets the last one."""
        self._requests.put(partial(self._search, needle, backwards))

    def close(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        seen, pause = None, _POLL_SECONDS
        while True:
            try:
                request = self._requests.get(timeout=pause if self._height else None)
            except queue.Empty:
                if self._source.revision() == seen:
                    pause = _POLL_SECONDS
                    continue
                pause = _BUSY_POLL_SECONDS
            else:
                if request is None:
                    return
                request()
            if self._height and self._requests.empty():
                previous, seen = seen, self._source.revision()
                if previous and previous.generation != seen.generation:
                    self._top, self._match, self._note = None, None, "the log started again"
                self._publish()

    def _visible(self) -> list[LogLine]:
        if self._top is None:
            return self._source.before(None, self._height)
        lines = self._source.after(self._top, self._height)
        return self._source.before(self._top, self._height - len(lines)) + lines

    def _publish(self) -> None:
        page = Page(tuple(self._visible()), self._top is None, self._match, self._note)
        if page != self._page:
            self._page = page
            self._deliver(page)

    def _scroll(self, lines: int) -> None:
        self._note = ""
        if abs(lines) > _FARTHEST_SCROLL:
            self._top, self._match = (0 if lines < 0 else None), None
        elif lines < 0:
            # Scroll from the page on screen: in a fast log, the end has already moved on.
            seen = self._page.lines if self._top is None and self._page else self._visible()
            if seen and (above := self._source.before(seen[0].position, -lines)):
                self._top = above[0].position
        elif self._top is not None:
            below = self._source.after(self._top, lines + self._height + 1)
            self._top = below[lines].position if len(below) > lines + self._height else None

    def _search(self, needle: str, backwards: bool) -> None:
        if not needle:
            self._match, self._note = None, ""
            return
        self._note = "searching…"
        self._publish()
        found = self._find(needle, backwards)
        self._note = "" if found or not self._requests.empty() else "no match"
        if found:
            if self._match is not None and (
                found.position >= self._match if backwards else found.position <= self._match
            ):
                self._note = "wrapped round"
            above = self._source.before(found.position, self._height // 2)
            self._top, self._match = (above[0] if above else found).position, found.position

    def _find(self, needle: str, backwards: bool) -> LogLine | None:
        def cancelled() -> bool:
            return not self._requests.empty()

        shown = [line.position for line in self._page.lines] if self._page else []
        origin = shown[-1 if backwards else 0] if shown else 0
        if self._match is not None and self._match in shown:
            origin = self._match
        # A backward search skips the line at `start`, and a forward search includes it.
        start: int | None = origin
        if (origin == self._match) != backwards:
            below = self._source.after(origin, 2)
            start = below[1].position if len(below) > 1 else None
        return self._source.find(needle, start, backwards, cancelled) or self._source.find(
            needle, None if backwards else 0, backwards, cancelled
        )
