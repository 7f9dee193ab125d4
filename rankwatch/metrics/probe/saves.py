"""A rank's saves, put together from its records."""

import re
from pathlib import Path

from msgspec import Struct

from rankwatch.metrics.probe.reader import parse
from rankwatch.metrics.probe.records import SaveBegun, SaveEnded, TrainedOn
from rankwatch.structs import replace

_SAVE_RECORD = re.compile(rb'\{"kind": ?"(?:save_begun|save_ended|trained_on)".*')


class Save(Struct, frozen=True):
    begun: SaveBegun
    ended: SaveEnded | None = None
    log_to: int | None = None  # where the rank's log stood when it trained on


def read_saves(path: Path) -> list[Save]:
    """All of them, oldest first. A ProbeReader keeps only the latest."""
    try:
        lines = _SAVE_RECORD.findall(path.read_bytes())
    except OSError:
        return []
    saves: list[Save] = []
    latest: dict[str, int] = {}  # by path
    trained_on = 0
    for record in map(parse, lines):
        if isinstance(record, SaveBegun):
            latest[record.path] = len(saves)
            saves.append(Save(record))
        elif isinstance(record, SaveEnded) and record.path in latest:
            saves[latest[record.path]] = replace(saves[latest[record.path]], ended=record)
        elif isinstance(record, TrainedOn):
            saves[trained_on:] = [replace(save, log_to=record.log_at) for save in saves[trained_on:]]
            trained_on = len(saves)
    return saves
