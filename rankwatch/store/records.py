"""Reading and writing what is stored, as typed values."""

from pathlib import Path
from typing import TypeVar

import msgspec

from rankwatch import files
from rankwatch.errors import InputError, RankwatchError
from rankwatch.typed_json import from_json, to_json

T = TypeVar("T")


class Records:
    """A folder of JSON files, each of which holds one typed value."""

    folder: Path

    def read(self, name: str, kind: type[T]) -> T | None:
        """None when there is no such file."""
        path = self.folder / f"{name}.json"
        document = files.read_json(path)
        return None if document is None else _typed(document, kind, path)

    def require(self, name: str, kind: type[T], what: str, newest_format: int | None = None) -> T:
        """A record without which the folder means nothing. `what` names it in errors: "Sweep s1"."""
        path = self.folder / f"{name}.json"
        if (document := files.read_json(path)) is None:
            raise InputError(f"{what} has been removed.")
        if newest_format and _typed(document, _Versioned, path).format > newest_format:
            raise RankwatchError(f"{what} was stored by a newer rankwatch. Upgrade rankwatch to open it.")
        return _typed(document, kind, path)

    def write(self, name: str, value: object, durable: bool = True) -> None:
        files.write_json(self.folder / f"{name}.json", to_json(value), durable)


class _Versioned(msgspec.Struct):
    format: int


def _typed(document: object, kind: type[T], path: Path) -> T:
    try:
        return from_json(document, kind)
    except ValueError as error:
        raise RankwatchError(f"{path} is damaged: {error}. Restore it from a backup, or remove its folder.") from None
