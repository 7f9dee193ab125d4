"""JSON lines, and documents that hold a list of rows, as Hugging Face's trainer_state.json does."""

import json
import math
import re

from rankwatch.metrics.structured.lines import LineDecoder
from rankwatch.metrics.structured.rows import add_row
from rankwatch.metrics.structured.scalars import Scalars

_LARGEST_DOCUMENT = 256 << 20
_DEEPEST = 3
REMARKS = re.compile(rb"\A(?:\s*(?:#|//|```).*\n)*")  # at the start of a file that was pasted or edited
_NUMBER = re.compile(r"(?i)[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf(?:inity)?)")


def parse(text: str | bytes) -> object:
    """None unless it is JSON. Every number is a float."""
    try:
        return json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return None


def _flat(document: dict[str, object], depth: int = 1) -> dict[str, float | str]:
    """Nested names are joined by slashes. Lists are left out: they hold settings, or a history that is told again."""
    row: dict[str, float | str] = {}
    for name, value in document.items():
        if isinstance(value, float):
            row[name] = value
        elif isinstance(value, str):
            row[name] = float(value) if _NUMBER.fullmatch(value) else value
        elif isinstance(value, dict) and depth < _DEEPEST:
            prefix = "" if name in ("metrics", "data", "logs", "values") else f"{name}/"
            row |= {prefix + inner: found for inner, found in _flat(value, depth + 1).items()}
    return row


class JsonLinesDecoder(LineDecoder):
    def read_line(self, line: str, at: float, is_whole: bool) -> None:
        if isinstance(document := parse(line), dict):
            add_row(self.scalars, _flat(document), at)
        elif is_whole and not line.startswith(("#", "//", "```")):
            self.skip("is no JSON object")


class JsonDocumentDecoder:
    """It gives nothing until the document is whole."""

    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self._text, self._is_read = bytearray(), False

    def feed(self, data: bytes, at: float) -> None:
        if self._is_read:
            return
        self._text += data
        if len(self._text) > _LARGEST_DOCUMENT:
            self.scalars.complain(f"is a JSON document of over {_LARGEST_DOCUMENT >> 20} MB, and was not read.")
            self._text, self._is_read = bytearray(), True
        elif data.rstrip().endswith((b"}", b"]")):
            self._read()

    def finish(self) -> None:
        if not self._is_read:
            self._read()
        if not self._is_read:
            self.scalars.complain("is cut off or damaged: it is no whole JSON document.")

    def _read(self) -> None:
        text = REMARKS.sub(b"", self._text, 1).rstrip(b"` \r\n")
        if (document := parse(text.decode("utf-8", "replace"))) is None:
            return
        self._text, self._is_read = bytearray(), True
        rows = document.get("log_history") if isinstance(document, dict) else document
        for row in rows if isinstance(rows, list) else ():
            if isinstance(row, dict):
                self.scalars.line = json.dumps(row)
                add_row(self.scalars, _flat(row), math.nan)
        if isinstance(document, dict):  # The rest of a Trainer's state is settings.
            kept = {name: document.get(name) for name in ("max_steps", "best_model_checkpoint")}
            add_row(self.scalars, _flat(kept), math.nan)
