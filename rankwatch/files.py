"""The safe ways to read and write small files."""

import codecs
import errno
import itertools
import json
import os
import re
import stat
import threading
import time
from pathlib import Path
from typing import Any

from rankwatch.errors import InputError, RankwatchError


def wide_encoding(start: bytes) -> str | None:
    """The encoding of a file that begins so, if it is UTF-16 or UTF-32. Its decoder drops a byte order mark."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # With no mark, every other byte of plain letters is 0.
    zeros = [byte == 0 for byte in start[:4]]
    for encoding, pair in (("utf-16-be", [True, False]), ("utf-16-le", [False, True])):
        if zeros in (pair, 2 * pair):
            return encoding
    return None


def decode_text(data: bytes) -> str:
    """Text as editors save it (a byte order mark, UTF-16, Windows-1252, CRLF), with plain newlines."""
    try:
        text = data.decode(wide_encoding(data) or "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, what: str, limit: int = 16 << 20) -> str:
    """Read a small file that a user wrote. `what` names it in errors: "host file"."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path} is over {limit >> 20} MB, too large for a {what}. Check the path.")
    return decode_text(data)


def parse_toml(text: str, path: Path, advice: str = "Correct it.") -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("end of document", f"line {len(text.splitlines())}")
    if "\\" in cause or "hex" in cause:
        advice = "Put a pattern or a path in single quotes."
    elif pasted := _pasted_character(text, cause):
        advice = f"It has a {pasted} there, as text from a web page may. Type it again."
    raise InputError(f"{path} is not valid TOML: {cause}. {advice}")


def _pasted_character(text: str, cause: str) -> str | None:
    """The name of the space or quote at which the parser stopped, if it only looks like a plain one."""
    import unicodedata

    if not (place := re.search(r"line (\d+), column (\d+)", cause)):
        return None
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    is_pasted = not found.isascii() and unicodedata.category(found) in ("Zs", "Cf", "Pi", "Pf")
    return unicodedata.name(found, "").lower() if is_pasted else None


def write_atomically(path: Path, data: bytes | str, mode: int = 0o666, durable: bool = False) -> None:
    """Replace a file so that a reader, or a crash, sees the old content or the new and nothing between."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            file.write(data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_output(path: Path, text: str) -> None:
    """Write a file that the user named. A link, a pipe or a device stays what it is, and a file keeps its mode."""
    if not path.exists():
        write_atomically(path.resolve(), text)
    elif not path.is_file():
        path.write_bytes(text.encode("utf-8", "surrogateescape"))
    elif os.access(path, os.W_OK):
        write_atomically(path.resolve(), text, stat.S_IMODE(path.stat().st_mode))
    else:
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)


def move_aside(path: Path) -> Path:
    """Rename it to NAME_TIMESTAMP, and return that."""
    first = f"{path.name}_{time.strftime('%Y%m%d-%H%M%S')}"
    names = itertools.chain([first], (f"{first}-{count}" for count in itertools.count(2)))
    return path.rename(next(free for free in map(path.with_name, names) if not os.path.lexists(free)))


def write_json(path: Path, document: object, durable: bool = False) -> None:
    """Store a document that only its owner can read."""
    write_atomically(path, json.dumps(document), 0o600, durable)


def read_json(path: Path) -> Any:
    """A document that we stored; None when there is none."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise RankwatchError(f"{path} is damaged. Restore it from a backup, or remove its folder.") from None


def create_json(path: Path, document: object) -> bool:
    """Store a document unless there is one. Of several writers, exactly one gets True."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    write_json(draft, document, durable=True)
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink()
    return True
