"""Stored documents that carry a format version."""

from pathlib import Path
from typing import Any

from rankwatch import files
from rankwatch.errors import InputError, RankwatchError


def read_record(path: Path, what: str, newest_format: int) -> dict[str, Any]:
    """`what` names it in errors: "Sweep s1"."""
    record: dict[str, Any] | None = files.read_json(path)
    if record is None:
        raise InputError(f"{what} has been removed.")
    if record["format"] > newest_format:
        raise RankwatchError(f"{what} was stored by a newer rankwatch. Upgrade rankwatch to open it.")
    return record
