"""Reading one log as its bytes arrive."""

import re
import zlib
from math import nan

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


class LogReader(Recorder):
    """Series and snapshots never depend on how the bytes were split.

    `progress` and `novel` are counters of which only the growth means anything.
    """

    def __init__(self, formats: Formats, rank: int | None = None, only: frozenset[str] | None = None) -> None:
        """`only`, if given, saves work: just test results and the series that it names are kept; `novel` stays 0."""
        super().__init__(rank, only)
        self.formats = formats
        self.unread: UnreadLines | None = None  # set it before feeding to have such lines counted, which is slow
        self.novel = 0
        self.unfinished = b""
        self.finished = b""  # the last whole line
        self.recent = b""  # checksums of the last different lines

    @property
    def last_line(self) -> str:
        """The last line that is not blank, finished or not, safe to show."""
        return printable((self.unfinished.strip() or self.finished).decode("utf-8", "replace")).removesuffix(" ^")

    def feed(self, data: bytes, at: float = nan) -> None:
        # Progress bars end their lines with carriage returns or backspaces.
        data = data.replace(b"\r", b"\n").replace(b"\b", b"\n")
        end = data.rfind(b"\n") + 1
        if end:
            text, self.unfinished = self.unfinished + memoryview(data)[:end], data[end : end + LONGEST_LINE]
            if b"<" in text and b">:\n" in text:
                text = self._move_tags(text)
            self._read(text, at)
        elif len(self.unfinished) < LONGEST_LINE:
            self.unfinished += data[: LONGEST_LINE - len(self.unfinished)]

    def finish(self) -> None:
        """The log has ended: read its last line even if it has no newline."""
        self.feed(b"\n")

    def state(self) -> bytes:
        """Everything but the formats, in a plain form that is safe to load."""
        from rankwatch.metrics.parsing import stored

        return stored.dump(self)

    @classmethod
    def restore(cls, formats: Formats, state: bytes) -> "LogReader":
        """Raises ValueError for a state that is damaged, or that other rules made: read the log again."""
        from rankwatch.metrics.parsing import stored

        reader = cls(formats)
        stored.load(reader, state)
        return reader

    def _move_tags(self, text: bytes) -> bytes:
        """mpirun's tag comes before a progress bar's carriage return, and belongs to what follows that."""
        text, _, tag = _LONE_TAG.sub(rb"\n\1", _shortened(text)).rpartition(b"\n")
        self.unfinished = (tag + self.unfinished)[:LONGEST_LINE]
        return text + b"\n"

    def _read(self, text: bytes, at: float) -> None:
        if b"\x1b" in text:
            text = _ESCAPE.sub(b"", _shortened(text).replace(_CURSOR_UP, _INNER_BAR))
        if self.only == frozenset():
            text = self.formats.skimmed(text)
        if len(text) >= BULK_BYTES and not self.formats.user_rules and self.unread is None:
            from rankwatch.metrics.parsing.bulk import Chunk

            for line in Chunk(text, self.formats, self, at).record():
                self._notice(line)
            return
        for line in text.split(b"\n"):
            if line and not line.isspace():
                line = line[:LONGEST_LINE]
                if plan := self.formats.plan(line):
                    self.record(plan, line, at)
                if self.unread is not None and not (
                    plan and (plan.values or plan.snapshot or plan.bar or plan.rule.heading)
                ):
                    self.unread.add(line)
                self._notice(line)

    def _notice(self, line: bytes) -> None:
        self.finished = line
        if self.only is not None:
            return
        checksum = zlib.crc32(self.formats.message(line)).to_bytes(4)
        if checksum not in self.recent:
            self.recent = self.recent[4 - _RECENT_BYTES :] + checksum
            self.novel += 1


def _shortened(text: bytes) -> bytes:
    return b"\n".join([line[:LONGEST_LINE] for line in text.split(b"\n")])
