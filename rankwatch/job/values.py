"""Reading one option's value, which is text from a flag or a form, or a typed value from a job file.

Each reader raises ValueError with what was expected.
"""

import math
import re
import shlex
from collections.abc import Callable

_DURATION = re.compile(r"([0-9.e+]+?)\s*([smhd]?)", re.IGNORECASE)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_FOR_A_SHELL = re.compile(r"\s(&&|\|\|?|[&\d]?>+|[<;&](?=\s|\Z))")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("give some text, in quotes in a job file")
    return value


def texts(value: object) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def words(value: object) -> list[str]:
    """An argument list. One string is split as a shell would split it, but nothing in it is run or expanded."""
    if isinstance(value, str):
        try:
            value = shlex.split(value)
        except ValueError:
            raise ValueError("close its quotes") from None
    if not isinstance(value, list) or any(type(word) not in (str, int, float) or "\0" in str(word) for word in value):
        raise ValueError('give a list of words, such as ["python", "train.py"]')
    return [str(word) for word in value]


def command(value: object) -> list[str]:
    """As `words`. What only a shell would understand is refused, since the program would get it as arguments."""
    split = words(value)
    if isinstance(value, str) and (found := _FOR_A_SHELL.search(_QUOTED.sub("_", value))):
        raise ValueError(f"no shell reads it, so {found[1]} would be an argument. Use sh -c '...', or quote it")
    return split


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("give true or false")
    return value


def whole(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if not re.fullmatch(r"[0-9]{1,12}", str(value).strip()) or not low <= int(str(value)) <= high:
            raise ValueError(f"give a whole number from {low} to {high:,}")
        return int(str(value))

    return read


def seconds(value: object) -> float:
    found = _DURATION.fullmatch(str(value).strip())
    try:
        result = float(found[1]) * _UNITS[found[2].lower()] if found else math.nan
    except ValueError:
        result = math.nan
    if not 0 <= result < 1e9:
        raise ValueError("give seconds, or a time such as 90m, 12h or 7d")
    return result


def positive_seconds(value: object) -> float:
    if not (result := seconds(value)):
        raise ValueError("give a time above 0")
    return result


def choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if str(value).lower() not in choices:
            raise ValueError("give one of " + ", ".join(choices))
        return str(value).lower()

    return read


def gpus(value: object) -> str:
    spec = ",".join(map(str, value)) if isinstance(value, list) else str(value).lower().replace(" ", "")
    if not re.fullmatch(r"all|free|[0-9]{1,3}(-[0-9]{1,3})?(,[0-9]{1,3}(-[0-9]{1,3})?)*", spec):
        raise ValueError("give all, free, or numbers such as 0-3 or 0,2")
    return spec


def variables(value: object) -> list[str]:
    """Entries of the form NAME=VALUE or NAME."""
    if isinstance(value, dict):
        value = [f"{name}={str(item).lower() if isinstance(item, bool) else item}" for name, item in value.items()]
    entries = texts(value)
    if not all(re.match(r"[A-Za-z_][A-Za-z0-9_]*(=|\Z)", entry) for entry in entries):
        raise ValueError("give NAME=VALUE or NAME, where a name is letters, digits and _")
    return entries
