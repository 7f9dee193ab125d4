"""Reading log files that something else wrote: plain or gzipped, in UTF-8 or UTF-16, or from standard input."""

import codecs
import glob
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain

from rankwatch.errors import InputError
from rankwatch.files import wide_encoding
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.series import Series

STANDARD_INPUT = "-"

_CHUNK = 2 << 20
GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = {b"BZh9": "bzcat", b"\xfd7zXZ": "xzcat", b"\x28\xb5\x2f\xfd": "zstdcat", b"PK\x03\x04": "unzip -p"}


@dataclass(frozen=True)
class LogFile:
    name: str
    reader: LogReader
    warning: str | None = None


def expand(sources: Sequence[str]) -> list[str]:
    """The files that names and globs stand for, each once. A glob's matches are in natural order: 2 before 10."""
    names = []
    for source in sources:
        if source == STANDARD_INPUT or os.path.lexists(source):
            names.append(source)
        elif matches := [name for name in glob.glob(os.path.expanduser(source)) if not os.path.isdir(name)]:
            names += sorted(matches, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        else:
            raise InputError(f"There is no file {source}. Check the path.")
    return list(dict.fromkeys(names))


def read_log_files(sources: Sequence[str], formats: Formats, only: frozenset[str] | None = None) -> list[LogFile]:
    """`only` is as for LogReader."""
    return [_read(name, LogReader(formats, only=only)) for name in expand(sources)]


def _read(name: str, reader: LogReader) -> LogFile:
    try:
        for data in read_pieces(name):
            reader.feed(data)
    except (EOFError, zlib.error):
        return LogFile(name, reader, f"{name} is cut off or damaged. What comes before the damage was read.")
    reader.finish()
    return LogFile(name, reader)


def read_pieces(name: str) -> Iterator[bytes]:
    """A log's text in UTF-8. Raises EOFError or zlib.error where a packed one breaks off."""
    try:
        with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else open(name, "rb") as file:
            yield from _as_utf8(_unpacked(name, iter(partial(file.read, _CHUNK), b"")))
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name the logs in it, as in {os.path.join(name, '*.log')}.") from None
    except OSError as error:
        raise InputError(f"Cannot read the log {name}: {error.strerror}. Check the path.") from None


def _unpacked(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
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
    """One series for each name and rank. Where files share one, its points follow in the order of the files."""
    joined: dict[tuple[str, int | None], Series] = {}
    for file in files:
        for key, series in file.reader.series.items():
            if joined.setdefault(key, series) is not series:
                joined[key].extend(series)
    return list(joined.values())
