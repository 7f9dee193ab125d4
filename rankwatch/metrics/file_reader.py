"""Reading a file of any kind that we know. Its first bytes say which kind it is."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Mention, SeriesKey, Source
from rankwatch.metrics.structured.json_rows import REMARKS, JsonDocumentDecoder, JsonLinesDecoder, parse
from rankwatch.metrics.structured.scalars import Scalars
from rankwatch.metrics.structured.tables import TableDecoder, find_layout

_HEAD_BYTES, _HEAD_LINES = 64 << 10, 40
_TABLE_NAME = re.compile(r"(?i)\.[ct]sv(?:\.gz)?$")
_JSON_NAME = re.compile(r"(?i)\.(?:jsonl?|ndjson)(?:\.gz)?$")
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")  # Logs do hold zeros, bells, backspaces and escapes.
_BINARY = {
    "a pickle": rb"\x80[\x02-\x05]",
    "a safetensors file": rb'(?s).{4}\0{4}\{"',
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Parquet file": rb"PAR1\x15",
    "an SQLite database": rb"SQLite format 3\0",
    "a Weights & Biases file": rb":W&B",
    "a picture": rb"\x89PNG|\xff\xd8\xff",
    "a PDF file": rb"%PDF-",
    "a program": rb"\x7fELF",
}


class Decoder(Protocol):
    def feed(self, data: bytes, at: float) -> None: ...

    def finish(self) -> None: ...


class FileReader:
    """A Source, fed in pieces of any size. It reads text until the file shows itself to be something else.

    Event files that belong together share their `scalars`; `phase` is from `phase_folder`.
    """

    def __init__(
        self,
        name: str,
        formats: Formats,
        only: frozenset[str] | None = None,
        scalars: Scalars | None = None,
        phase: str = "",
    ) -> None:
        self.name, self._formats, self._phase = name, formats, phase
        self.scalars = scalars or Scalars(name)
        self.text = LogReader(formats, self.scalars.rank, only)
        self.refusal = ""  # why it cannot be read at all
        self.is_binary = False
        self._decoder: Decoder = self.text
        self._head: bytes | None = b""  # None once its kind is settled

    @property
    def is_text(self) -> bool:
        return self._decoder is self.text

    @property
    def _source(self) -> Source:
        return self.text if self.is_text else self.scalars

    @property
    def series(self) -> Mapping[SeriesKey, Series]:
        return self._source.series

    @property
    def snapshots(self) -> Sequence[Mention]:
        return self._source.snapshots

    @property
    def step(self) -> float | None:
        return self._source.step

    @property
    def total_steps(self) -> float | None:
        return self._source.total_steps

    @property
    def progress(self) -> int:
        """Only its growth means anything."""
        return self.text.progress + self.scalars.progress

    def feed(self, data: bytes, at: float = math.nan) -> None:
        if self._head is not None:
            data = self._recognise(self._head, data, has_ended=False)
        if not self.refusal:
            self._decoder.feed(data, at)
            self._sign_text()

    def finish(self) -> None:
        if self._head is not None and (data := self._recognise(self._head, b"", has_ended=True)):
            self._decoder.feed(data, math.nan)
        self._decoder.finish()
        self._sign_text()

    def _sign_text(self) -> None:
        for series in self.text.series.values():
            series.source = self.name

    def _recognise(self, earlier: bytes, data: bytes, has_ended: bool) -> bytes:
        """Returns what its decoder has yet to be given."""
        head = earlier + data[:_HEAD_BYTES]
        whole = head if has_ended else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        lines = [line for line in whole.splitlines() if line.strip()][:_HEAD_LINES]
        self._head = head if len(head) < _HEAD_BYTES and len(lines) < _HEAD_LINES else None
        if decoder := self._decoder_for(head, lines):
            self._decoder, self._head = decoder, None
            return earlier + data
        if self.refusal:
            self._head = None
        return data

    def _decoder_for(self, head: bytes, lines: list[bytes]) -> Decoder | None:
        if head[4:8] == bytes(4):
            from rankwatch.metrics.structured import events  # Protocol buffers are slow to import.

            if events.is_event_file(head):
                self.is_binary = True
                return events.EventDecoder(self.scalars, self.name, self._phase)
        if any(rule.search(line) for rule in self._formats.user_rules for line in lines):
            return None
        if kind := _binary_kind(head):
            self.is_binary = True
            self.refusal = f"{self.name} is {kind}. Give a log, a table, JSON lines or a TensorBoard file."
            return None
        first = next((parse(line) for line in lines if not REMARKS.fullmatch(line + b"\n")), None)
        if isinstance(first, dict) and "log_history" not in first:
            # A log that is printed as JSON, or whose messages are wrapped in it, has more to say as text.
            is_of_values = _JSON_NAME.search(self.name) and not first.keys() & {"message", "msg"}
            return JsonLinesDecoder(self.scalars) if is_of_values else None
        start = REMARKS.sub(b"", head, 1).lstrip()
        is_state = start.startswith(b"{") and b'"log_history"' in head
        if is_state or (_JSON_NAME.search(self.name) and re.match(rb"\[\s*\{", start)):
            return JsonDocumentDecoder(self.scalars)
        texts = [line.decode("utf-8", "replace") for line in lines]
        layout = find_layout(texts, bool(_TABLE_NAME.search(self.name)))
        return layout and TableDecoder(self.scalars, layout)


def _binary_kind(head: bytes) -> str | None:
    known = next((kind for kind, start in _BINARY.items() if re.match(start, head)), None)
    sample = head[:4096].replace(b"\0", b"")
    is_binary = len(_CONTROL.findall(sample)) > 3 + len(sample) // 50
    return known or ("a binary file of a kind that rankwatch does not know" if is_binary else None)
