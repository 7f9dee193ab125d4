"""Reading log files that something else wrote: plain or gzipped, in UTF-8 or UTF-16, or from standard input."""

import codecs
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain, takewhile

from msgspec import Struct

from rankwatch.backends.agent import metric_files
from rankwatch.errors import InputError
from rankwatch.files import wide_encoding
from rankwatch.metrics.file_reader import FileReader
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.parsing.unread import UnreadLines
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import SeriesKey, Source
from rankwatch.metrics.spill import SpillFile
from rankwatch.metrics.structured.event_folders import phase_folder, run_folder
from rankwatch.metrics.structured.scalars import Scalars

STANDARD_INPUT = "-"

_CHUNK = 2 << 20
GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = {b"BZh9": "bzcat", b"\xfd7zXZ": "xzcat", b"\x28\xb5\x2f\xfd": "zstdcat", b"PK\x03\x04": "unzip -p"}


class LogFile(Struct, frozen=True):
    """A file, or the event files of one run."""

    name: str
    reader: Source
    warning: str | None = None
    text: LogReader | None = None  # what read its text
    path: str = ""  # where it was read
    stands_alone: bool = False  # Logs may be parts of one another. A trainer's own file is a whole run's.

    @property
    def last_line(self) -> str:
        return self.text.last_line if self.text else ""


def expand(sources: Sequence[str]) -> list[str]:
    """The files that names, folders and globs stand for, each once, in natural order: 2 before 10."""
    names = []
    for source in sources:
        if source == STANDARD_INPUT:
            names.append(source)
        elif matches := metric_files.expand(source):
            names += matches
        else:
            raise InputError(f"There is no file {source}. Check the path.")
    return list(dict.fromkeys(names))


def read_log_files(
    sources: Sequence[str],
    formats: Formats,
    only: frozenset[str] | None = None,
    names: Mapping[str, str] | None = None,
    explains: bool = False,
    spills: bool = False,
) -> list[LogFile]:
    """`only` is as for LogReader. `names` has the true names of copies. `explains` counts unread lines.

    `spills` bounds the memory for logs' series: see SpillFile.
    """
    named = {path: (names or {}).get(path, path) for path in expand(sources)}
    files: dict[str, LogFile] = {}
    runs: dict[str, Scalars] = {}
    spill, texts = SpillFile(), list[LogReader]()

    def relieve() -> None:
        if spills:
            spill.relieve(series for text in texts for series in text.series.values())

    for path, name in named.items():
        scalars = Scalars(name)
        if metric_files.is_events(name):
            scalars = runs.setdefault(folder := run_folder(name, named.values()), scalars)
            if scalars.name != name:
                scalars.name = folder
        reader = FileReader(name, formats, only, scalars, phase_folder(name, named.values()))
        reader.text.unread = UnreadLines() if explains else None
        texts.append(reader.text)
        warning = _feed(path, reader, relieve)
        if reader.is_text:
            files[path] = LogFile(name, reader, warning, reader.text, path)
        else:
            key = run_folder(name, named.values()) if metric_files.is_events(name) else path
            files[key] = LogFile(scalars.name, scalars, warning or scalars.problem, path=path, stands_alone=True)
    return list(files.values())


def _feed(path: str, reader: FileReader, after_piece: Callable[[], None]) -> str | None:
    """Returns a warning, if there is cause for one."""
    try:
        for data in read_pieces(path):
            reader.feed(data)
            if reader.refusal:
                raise InputError(reader.refusal)
            after_piece()
    except (EOFError, zlib.error):
        return f"{reader.name} is cut off or damaged. What comes before the damage was read."
    reader.finish()
    return None


def read_pieces(name: str) -> Iterator[bytes]:
    """A log's text in UTF-8. Raises EOFError or zlib.error where a packed one breaks off."""
    try:
        with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else open(name, "rb") as file:
            yield from _as_utf8(_unpacked(name, iter(partial(file.read, _CHUNK), b"")))
    except IsADirectoryError:
        advice = f"Name the logs in it, as in {os.path.join(name, '*.log')}."
        raise InputError(f"{name} is a folder with no TensorBoard file or trainer's table. {advice}") from None
    except OSError as error:
        raise InputError(f"Cannot read the log {name}: {error.strerror}. Check the path.") from None


def _unpacked(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    if first.startswith(b"PK") and re.search(rb"/data\.pkl|\.npy|Content_Types|config\.json", first[:1024]):
        raise InputError(f"{name} is a zipped model, array or spreadsheet. Give a log, CSV or a TensorBoard file.")
    for magic, command in _OTHER_ARCHIVES.items():
        if first.startswith(magic):
            raise InputError(f"{name} is packed, and not by gzip. Pipe it in with `{command}`, and give - as the file.")
    return (_gunzip if first.startswith(GZIP) else iter)(chain([first], chunks))


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike the gzip module, this gives all that it could unpack of a file that is still being written."""
    unpacker = zlib.decompressobj(wbits=31)
    for data in chunks:
        while data:
            if unpacker.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                unpacker = zlib.decompressobj(wbits=31)
            yield unpacker.decompress(data, _CHUNK)
            data = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
    yield unpacker.flush()
    if not unpacker.eof:
        raise EOFError


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    encoding = wide_encoding(first)
    if encoding is None:
        return chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    return (text.encode() for text in codecs.iterdecode(chain([first], chunks), encoding, "replace"))


def joined_series(files: Sequence[LogFile]) -> list[Series]:
    """One series for each name and rank. Where logs share one, its points follow in the order of the logs."""
    joined: dict[tuple[str, SeriesKey], Series] = {}
    extended: set[int] = set()  # A chosen series shares its columns with the one that it stands for.
    for file in files:
        for key, series in file.reader.series.items():
            earlier = joined.setdefault((file.name if file.stands_alone else "", key), series)
            if earlier is not series:
                if id(series.values) not in extended:
                    extended.add(id(series.values))
                    earlier.extend(series, _repeated(earlier, series))
                if series.source not in earlier.source.split(", "):
                    earlier.source += f", {series.source}"
    return list(joined.values())


def _repeated(earlier: Series, later: Series) -> int:
    """How many points a restarted job's own file begins with that it had before the restart."""
    if not (earlier.goes_back and later.goes_back):
        return 0
    old, new = (zip(series.steps.tobytes(), series.values.tobytes(), strict=True) for series in (earlier, later))
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))  # As bytes, NaN equals itself.
    return sum(1 for _ in alike) // later.values.itemsize
