"""Files of NAME=VALUE lines, as Docker and dotenv have them. Nothing in one is expanded or run."""

import re
from pathlib import Path

from rankwatch import files
from rankwatch.errors import InputError

_ENTRY = re.compile(
    r"""[ \t]*(?:export[ \t]+)?(?P<name>[A-Za-z_][A-Za-z0-9_]*)[ \t]*=
        (?:[ \t]*"(?P<double>(?:\\.|[^"\\\0])*)"|[ \t]*'(?P<single>[^'\0]*)'|(?![ \t]*["'])(?P<bare>[^\n\0]*))
        [ \t]*(?:\#[^\n]*)?(?:\n|\Z)
      | [ \t]*(?:\#[^\n]*)?(?:\n|\Z)""",
    re.VERBOSE,
)


def read_env_file(path: Path) -> dict[str, str]:
    text = files.read_text(path, "file of variables", limit=1 << 20)
    variables, at = {}, 0
    while at < len(text):
        entry = _ENTRY.match(text, at)
        if not entry:
            # The line itself is not shown: it may hold a secret.
            line = text.count("\n", 0, at) + 1
            raise InputError(f"{path}, line {line}: not NAME=VALUE. Check the name, and that quotes are closed.")
        if entry["name"]:
            variables[entry["name"]] = _value(entry)
        at = entry.end()
    return variables


def _value(entry: re.Match[str]) -> str:
    if entry["double"] is not None:
        return re.sub(r'\\(["\\n$])', lambda escape: "\n" if escape[1] == "n" else escape[1], entry["double"])
    if entry["single"] is not None:
        return entry["single"]
    return re.split(r"[ \t]#", entry["bare"], maxsplit=1)[0].strip()
