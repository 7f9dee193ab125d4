"""What commands print. Results go to standard output; progress and messages to standard error."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rankwatch.errors import InputError, describe
from rankwatch.text import printable, strict_json

_printed_json = _is_unheard = False


def is_interactive() -> bool:
    """Whether there is a terminal for a screen or a question."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()


def print_json(document: object) -> None:
    global _printed_json
    print(strict_json(document))
    _printed_json = True


def show(text: str = "") -> None:
    """Print a result for people."""
    print(_safe(text), flush=True)


def say(message: str) -> None:
    """Print progress or a remark. A launch or a kill goes on when the reader has gone, as `head` does."""
    global _is_unheard
    try:
        print(_safe(message), file=sys.stderr, flush=True)
    except BrokenPipeError:
        _is_unheard = True
        discard(sys.stderr)


def end_if_unheard() -> None:
    """For a loop that only reports."""
    if _is_unheard:
        raise BrokenPipeError


def discard(stream: TextIO) -> None:
    """Keeps Python from complaining at exit about a closed pipe."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _safe(text: str) -> str:
    return "\n".join(printable(line) for line in text.split("\n"))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. An unknown value (None) is a dash."""
    table = [list(header), *(["-" if cell is None else printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))


def confirm(question: str, yes: bool) -> bool:
    """Ask before something is ended or deleted. `yes` is the --yes flag."""
    if yes:
        return True
    if not is_interactive():
        raise InputError(f"{question} There is no terminal to ask in: add --yes.")
    print(_safe(question), "[y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def report_error(error: Exception, as_json: bool) -> None:
    message = describe(error)
    say(f"rankwatch: {message}")
    if as_json and not _printed_json:
        print_json({"error": message})


def begin_command() -> None:
    global _printed_json, _is_unheard
    _printed_json = _is_unheard = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
