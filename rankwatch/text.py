"""Making text safe to show, and figures easy to read."""

import json
import math
import re
from collections.abc import Mapping, Sequence

_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # CSI: colours and cursor moves
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c]{0,4096}(?:\x07|\x1b\\|\x9c)"  # titles, links, clipboard
    r"|\x1b[ -/]*[0-~]"
)
# Control codes, the marks that reorder text or break lines, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 6: "SIGABRT", 9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 15: "SIGTERM"}
_UNDECODED = re.compile("[\ud800-\udfff]")
PLACEHOLDER = re.compile(r"\{(\w+)\}")


def printable(text: str) -> str:
    """One line that can do nothing to a terminal. Everything from a job or a user passes through here."""
    if text.isprintable():
        return text
    text = _SEQUENCE.sub("", text).replace("\n", " ").expandtabs(4)
    return _UNDECODED.sub("\ufffd", _UNPRINTABLE.sub("", text))


def csv_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def strict_json(document: object) -> str:
    """NaN and infinity become null."""
    try:
        return json.dumps(document, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(document))


def _finite(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value


def number(value: float | None) -> str:
    """About four significant digits; a dash for unknown."""
    if value is None:
        return "-"
    if math.isfinite(value) and 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}%"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def rank_speed(speed: float | None, steps_per_s: float | None) -> str:
    """A rank that prints no speed, beside others that do, shows its pace with its own unit."""
    return f"{number(steps_per_s)} it/s" if speed is None and steps_per_s is not None else number(speed)


def progress_bar(share: float, cells: int = 10) -> str:
    """In ASCII, for plain output. It is full only when all is done."""
    return f"[{'#' * int(share * cells):-<{cells}}] {int(share * 100)}%"


def time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"{duration(seconds)} left"


def size(count: float | None) -> str:
    """A number of bytes, as `ls -h` shows it."""
    if count is None:
        return "-"
    for unit in "BKMG":
        if count < 1000:
            return f"{count:.1f}{unit}" if count < 10 and unit != "B" else f"{count:.0f}{unit}"
        count /= 1024
    return f"{count:.1f}T"


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def exit_words(code: int) -> str:
    """How a process ended. A negative code is a signal's number."""
    return _SIGNALS.get(-code) or f"exited {code}"


def step_word(epoch: float | None) -> str:
    """What to call a view's step. Beside an epoch, it counts that epoch's batches."""
    return "step" if epoch is None else "batch"


def fill(template: str, known: Mapping[str, object]) -> str:
    """Fill in the {names} that are known, once. Other braces are the user's own."""
    return PLACEHOLDER.sub(lambda found: str(known.get(found[1], found[0])), template)


def first_of(lines: Sequence[str], most: int) -> list[str]:
    """So many of them, and a line that counts the rest."""
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most else list(lines)


def matcher(needle: str) -> re.Pattern[str]:
    """Plain text with smart case: capitals matter only if the needle has one."""
    return re.compile(re.escape(needle), re.IGNORECASE if needle == needle.lower() else 0)
