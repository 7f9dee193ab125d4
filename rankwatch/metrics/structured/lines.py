"""What tables and JSON lines share: whole lines, from pieces of any size."""

from abc import ABC, abstractmethod

from rankwatch.metrics.structured.scalars import Scalars

LONGEST_LINE = 16 << 20  # A closing line may repeat the whole history.


class LineDecoder(ABC):
    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self._unfinished, self._number, self._after_return = b"", 0, False

    @abstractmethod
    def read_line(self, line: str, at: float, is_whole: bool) -> None:
        """It is not blank. One that is not whole ends the file without a newline, and may be cut off."""

    def feed(self, data: bytes, at: float) -> None:
        if not data:
            return
        text = self._unfinished + (data.removeprefix(b"\n") if self._after_return else data)
        self._after_return, lines = data.endswith(b"\r"), text.splitlines()
        self._unfinished = lines.pop()[:LONGEST_LINE] if lines and not text.endswith((b"\n", b"\r")) else b""
        for line in lines:
            self._read(line, at, True)

    def finish(self) -> None:
        line, self._unfinished = self._unfinished, b""
        self._read(line, float("nan"), False)

    def _read(self, line: bytes, at: float, is_whole: bool) -> None:
        self._number += 1
        if line.strip():
            self.scalars.line = text = line.decode("utf-8", "replace")
            self.read_line(text, at, is_whole)

    def skip(self, why: str) -> None:
        self.scalars.complain(f"was read in part: line {self._number:,} {why}.")
