"""Reading one log as its bytes arrive."""

import re
import zlib
from collections.abc import Iterable, Sequence
from math import nan

from rankwatch.metrics.parsing import stored
from rankwatch.metrics.parsing.formats import LONGEST_LINE, Formats
from rankwatch.metrics.parsing.recorder import Recorder
from rankwatch.metrics.parsing.unread import UnreadLines
from rankwatch.text import printable

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~])?")
# tqdm moves the cursor up after it draws an inner bar. Rules see a caret there.
_CURSOR_UP, _INNER_BAR = b"\x1b[A", b" ^\n"
_LONE_TAG = re.compile(rb"(\[(?:\d{1,9},)?\d{1,6}\]<std(?:out|err)>:)\n+")
BULK_BYTES = 1 << 19  # below this, importing NumPy costs more than it saves
_RECENT_BYTES = 256 * 4
_LAST_LINES = 64


class LogReader(Recorder):
    """Series and snapshots never depend on how the bytes were split.

    `progress` grows when training moves on, and `novel` when a line differs from the recent ones.
    """

    def __init__(self, formats: Formats, rank: int | None = None, only: frozenset[str] | None = None) -> None:
        """`only`, if given, saves work: just test results and the series that it names are kept; `novel` stays 0."""
        super().__init__(rank, only)
        self.formats = formats
        self.unread: UnreadLines | None = None  # set it before feeding to have such lines counted, which is slow
        self._tail = stored.Tail()

    @property
    def novel(self) -> int:
        return self._tail.novel

    @property
    def unfinished(self) -> bytes:
        """The text after the last line end."""
        return self._tail.unfinished

    @property
    def last_line(self) -> str:
        """The last line that is not blank, finished or not, safe to show."""
        return printable(
            (self._tail.unfinished.strip() or self._tail.finished).decode("utf-8", "replace")
        ).removesuffix(" ^")

    def feed(self, data: bytes, at: float = nan) -> None:
        # Progress bars end their lines with carriage returns or backspaces.
        data = data.replace(b"\r", b"\n").replace(b"\b", b"\n")
        end = data.rfind(b"\n") + 1
        if end:
            text, self._tail.unfinished = self._tail.unfinished + memoryview(data)[:end], data[end : end + LONGEST_LINE]
            if b"<" in text and b">:\n" in text:
                text = self._move_tags(text)
            self._read(text, at)
        elif len(self._tail.unfinished) < LONGEST_LINE:
            self._tail.unfinished += data[: LONGEST_LINE - len(self._tail.unfinished)]

    def finish(self) -> None:
        """The log has ended: read its last line even if it has no newline."""
        self.feed(b"\n")

    def state(self) -> bytes:
        """Everything but the formats, in a plain form that is safe to load."""
        return stored.dump(self, self._tail, self.formats.fingerprint)

    @classmethod
    def restore(cls, formats: Formats, state: bytes) -> "LogReader":
        """Raises ValueError for a state that is damaged, or that other rules made: read the log again."""
        reader = cls(formats)
        reader._tail = stored.load(reader, state, formats.fingerprint)
        return reader

    def _move_tags(self, text: bytes) -> bytes:
        """mpirun's tag comes before a progress bar's carriage return, and belongs to what follows that."""
        text, _, tag = _LONE_TAG.sub(rb"\n\1", _shortened(text)).rpartition(b"\n")
        self._tail.unfinished = (tag + self._tail.unfinished)[:LONGEST_LINE]
        return text + b"\n"

    def _read(self, text: bytes, at: float) -> None:
        if b"\x1b" in text:
            text = _ESCAPE.sub(b"", _shortened(text).replace(_CURSOR_UP, _INNER_BAR))
        if self.only == frozenset():
            text = self.formats.skimmed(text)
        if len(text) >= BULK_BYTES and not self.formats.user_rules and self.unread is None:
            from rankwatch.metrics.parsing.bulk import Chunk

            chunk = Chunk(text, self.formats, self, at)
            chunk.record()
            self._look_for_news(chunk.one_of_each_shape(), chunk.last_lines(_LAST_LINES))
            return
        lines = [line[:LONGEST_LINE] for line in text.split(b"\n") if line and not line.isspace()]
        for line in lines:
            if plan := self.formats.plan(line):
                self.record(plan, line, at)
            if self.unread is not None and not (plan and plan.is_read):
                self.unread.add(line)
        self._look_for_news(lines[:-_LAST_LINES], lines[-_LAST_LINES:])

    def _look_for_news(self, earlier: Iterable[bytes], last: Sequence[bytes]) -> None:
        """One new line among the earlier ones is enough, which saves looking at the rest."""
        if last:
            self._tail.finished = last[-1]
        if self.only is None:
            self._tail.novel += any(map(self._is_new, earlier)) + sum(map(self._is_new, last))

    def _is_new(self, line: bytes) -> bool:
        checksum = zlib.crc32(self.formats.message(line)).to_bytes(4)
        if checksum in self._tail.checksums:
            return False
        self._tail.checksums = self._tail.checksums[4 - _RECENT_BYTES :] + checksum
        return True


def _shortened(text: bytes) -> bytes:
    return b"\n".join([line[:LONGEST_LINE] for line in text.split(b"\n")])
