"""Reading `Trace.*` files: CSV with one row per rank and batch, and times in microseconds."""

import codecs
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rankwatch.errors import InputError
from rankwatch.files import wide_encoding

Array = NDArray[Any]  # of whole numbers or floats, as the file has them

# The phases, in the order of a row's columns.
PHASES = ("loss_allreduce", "optimizer", "gradient_allreduce", "backward", "forward", "batch_read")
COLUMNS = ("tag", "rank", "seqno", "tracelen", "timestamp", "duration", *PHASES, "arsize")
# What is kept of a row, after its rank and seqno.
FIELDS = ("tracelen", "duration", *PHASES, "arsize")
MAX_LINE = 4096
MAX_RANK = 1 << 20

_NUMBERS = COLUMNS[1:]
_KEPT = [_NUMBERS.index(name) for name in ("seqno", *FIELDS)]
_LIMITS = {"rank": MAX_RANK, "timestamp": math.inf}
_LARGEST = 1 << 53  # Whole numbers up to here are exact as floats.


class Skipped(Struct, frozen=True):
    """What was read and is in no figure."""

    header_rows: int = 0
    cut_off_rows: int = 0
    repeated_rows: int = 0
    empty_files: int = 0


class Table(Struct, frozen=True, eq=False):
    """The complete batches. `table["forward"]` has a row for each of `ranks` and a column for each of `seqnos`."""

    ranks: Array
    seqnos: Array
    values: Array
    incomplete_batches: int
    skipped: Skipped

    def __getitem__(self, field: str) -> Array:
        values: Array = self.values[FIELDS.index(field)]
        return values


class TraceReader:
    """One file, fed in pieces of any size. After an InputError it is of no further use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.header_rows = 0
        self._pieces: dict[int, list[Array]] = defaultdict(list)
        self._decoder: codecs.IncrementalDecoder | None = None
        self._start = b""
        self._tail = ""
        self._after_return = False
        self._lines = 0
        self._last_arsize = ""

    def feed(self, data: bytes) -> None:
        text = self._tail + self._decode(data)
        *lines, self._tail = text.split("\n")
        if any(lines):
            numbers = _parse_quickly(lines, text) if max(map(len, lines)) <= MAX_LINE else None
            self._keep(self._parse_carefully(lines) if numbers is None else numbers)
        self._lines += len(lines)
        self._check_length(self._tail, self._lines + 1)

    def rows(self) -> tuple[dict[int, list[Array]], bool]:
        """Each rank's rows so far, as columns of seqno and FIELDS; and whether the last line is cut off."""
        fields = _split(self._tail)
        if not any(fields) or _is_header(fields):
            return self._pieces, False
        # A cut inside the last field leaves all the fields, and the start of the usual arsize.
        usual = self._last_arsize
        if len(fields) < len(COLUMNS) or not fields[-1] or (fields[-1] != usual and usual.startswith(fields[-1])):
            return self._pieces, True
        numbers = np.array([self._parse_row(fields, self._lines + 1)])
        rank = int(numbers[0, 0])
        return {**self._pieces, rank: [*self._pieces.get(rank, []), _compact(numbers)]}, False

    def _decode(self, data: bytes) -> str:
        if self._decoder is None:
            data = self._start = self._start + data
            if len(data) < 2:
                return ""
            encoding = wide_encoding(data[:2]) or "utf-8-sig"
            self._decoder, self._start = codecs.getincrementaldecoder(encoding)("replace"), b""
        text = self._decoder.decode(data)
        if text:
            ends_crlf = self._after_return and text[0] == "\n"
            self._after_return = text[-1] == "\r"
            text = text[ends_crlf:]
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def _keep(self, numbers: Array) -> None:
        if not len(numbers):
            return
        self._last_arsize = str(int(numbers[-1, -1]))
        ranks = numbers[:, 0]
        if (ranks == ranks[0]).all():
            groups = [numbers]
        else:
            numbers = numbers[np.argsort(ranks, kind="stable")]
            groups = np.split(numbers, np.flatnonzero(np.diff(numbers[:, 0])) + 1)
        for group in groups:
            pieces = self._pieces[int(group[0, 0])]
            pieces.append(_compact(group))
            if len(pieces) > 64:  # A live file comes a few rows at a time.
                pieces[:] = [np.concatenate(pieces, axis=1)]

    def _parse_carefully(self, lines: list[str]) -> Array:
        rows = []
        for number, line in enumerate(lines, self._lines + 1):
            self._check_length(line, number)
            fields = _split(line)
            if _is_header(fields):
                self._check_header(fields, number)
                self.header_rows += 1
            elif any(fields):
                rows.append(self._parse_row(fields, number))
        return np.array(rows)

    def _check_length(self, text: str, line: int) -> None:
        if len(text) > MAX_LINE:
            raise self._error(line, f"the line is over {MAX_LINE:,} characters long")

    def _check_header(self, fields: list[str], line: int) -> None:
        for column, field in zip(COLUMNS, map(str.lower, fields), strict=False):
            if field in COLUMNS and field != column:
                raise self._error(line, f"the header has {field} where {column} belongs")

    def _parse_row(self, fields: list[str], line: int) -> list[float]:
        if len(fields) != len(COLUMNS):
            raise self._error(line, f"a row has {len(COLUMNS)} comma-separated fields, and this has {len(fields)}")
        row = []
        for column, field in zip(_NUMBERS, fields[1:], strict=True):
            value = _number(field)
            if not 0 <= value < _LIMITS.get(column, _LARGEST):
                problem = "not a number" if math.isnan(value) else "negative" if value < 0 else "too large"
                raise self._error(line, f"{column} is {field[:40]!r}, which is {problem}")
            if column in ("rank", "seqno") and not value.is_integer():
                raise self._error(line, f"{column} is {field[:40]!r}, which is not a whole number")
            row.append(value)
        return row

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(
            f"{self.name}:{line}: {problem}. Mend or remove line {line}. The columns are: {', '.join(COLUMNS)}."
        )


def _parse_quickly(lines: list[str], text: str) -> Array | None:
    """The usual case, in C: nothing but rows of numbers. None for anything else."""
    if any(line[:5].lower() == "total" for line in lines[-2:]):
        return None
    # Whole numbers are read faster. But asked for those, NumPy 1.26 reads 1.5, 1e-1 and nan with only a warning.
    kind = float if any(mark in text for mark in ".-nN") else np.int64
    row = np.dtype([("tag", "U1"), ("numbers", kind, len(_NUMBERS))], align=True)
    try:
        numbers: Array = np.loadtxt(lines, row, delimiter=",", comments=None, ndmin=1)["numbers"]
    except ValueError:
        return None
    in_range = numbers.min() >= 0 and numbers.max() < _LARGEST and numbers[:, 0].max() < MAX_RANK
    return numbers if in_range and (kind is not float or not (numbers[:, :2] % 1).any()) else None


def _split(line: str) -> list[str]:
    """A spreadsheet may have saved it with tabs or semicolons, or added a line that is no batch."""
    separator = next((mark for mark in ";\t" if line.count(mark) >= len(COLUMNS) - 1 > line.count(",")), ",")
    fields = [field.strip().strip('"') for field in line.split(separator)]
    if fields[0].lower().startswith("sep=") or fields[0].lower() == "total":
        return []
    return fields[: len(COLUMNS)] if not any(fields[len(COLUMNS) :]) else fields


def _is_header(fields: list[str]) -> bool:
    return "rank" in map(str.lower, fields[:4]) and all(math.isnan(_number(field)) for field in fields)


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def _compact(numbers: Array) -> Array:
    kept: Array = numbers.T[_KEPT]
    return kept.astype(np.int32) if kept.dtype.kind == "i" and kept.max() < 1 << 31 else kept.astype(float)


def tabulate(readers: Iterable[TraceReader]) -> Table:
    """Line up the files' rows. Where a rank has a batch twice, as after a restart, the later row counts."""
    pieces: dict[int, list[Array]] = defaultdict(list)
    headers = cut_off = empty = repeated = 0
    for reader in readers:
        rows, is_cut_off = reader.rows()
        headers += reader.header_rows
        cut_off += is_cut_off
        empty += not rows
        for rank, own in rows.items():
            pieces[rank] += own
    ranks = sorted(pieces)
    by_rank = []
    for rank in ranks:
        every = pieces[rank][0] if len(pieces[rank]) == 1 else np.concatenate(pieces[rank], axis=1)
        by_rank.append(_last_of_each_batch(every))
        repeated += every.shape[1] - by_rank[-1].shape[1]
    seqnos, incomplete = _complete([own[0] for own in by_rank])
    kind = np.result_type(np.int32, *{own.dtype for own in by_rank})
    values = np.empty((len(FIELDS), len(ranks), len(seqnos)), kind)
    for index, kept in enumerate(by_rank):
        values[:, index] = kept[1:] if kept.shape[1] == len(seqnos) else kept[1:, np.searchsorted(kept[0], seqnos)]
    skipped = Skipped(headers, cut_off, repeated, empty)
    return Table(np.array(ranks, int), seqnos.astype(int), values, incomplete, skipped)


def _last_of_each_batch(rows: Array) -> Array:
    if (rows[0, 1:] > rows[0, :-1]).all():
        return rows
    _, from_end = np.unique(rows[0, ::-1], return_index=True)
    last: Array = rows[:, ::-1][:, from_end]
    return last


def _complete(seqnos: list[Array]) -> tuple[Array, int]:
    """The batches that every rank has, and the number of the others."""
    if all(np.array_equal(own, seqnos[0]) for own in seqnos):
        return (seqnos[0] if seqnos else np.array([])), 0
    seen, counts = np.unique(np.concatenate(seqnos), return_counts=True)
    return seen[counts == len(seqnos)], int((counts < len(seqnos)).sum())
