"""The files that a framework is known to save with a snapshot, such as Caffe's solver state or MXNet's symbol."""

import glob
import posixpath
import re
from functools import cache
from typing import Self

from msgspec import Struct

from rankwatch.profiles.catalog import load_profile
from rankwatch.text import fill
from rankwatch.typed_json import from_json

# A snapshot's ending tells its framework, whatever profile launched it.
_PROFILES = {".caffemodel": "caffe", ".caffemodel.h5": "caffe", ".params": "mxnet"}
_TENSORFLOW = (".data-?????-of-?????", ".meta")


class ResumeTable(Struct, frozen=True):
    """A profile's [resume] table. Each entry may use the names of `placeholders`."""

    args: tuple[str, ...] = ()  # added to the command
    drops: tuple[str, ...] = ()  # flags that are taken out of it, with their values
    needs: tuple[str, ...] = ()  # files without which a snapshot cannot be resumed
    companions: tuple[str, ...] = ()  # files that travel with it, if they exist

    @classmethod
    def of(cls, table: object) -> Self:
        return from_json(table, cls)


def placeholders(path: str, step: int | None) -> dict[str, str]:
    stem = re.sub(r"(\.[A-Za-z]\w*)(\.h5)?$", "", path)
    return {
        "snapshot": path,
        "folder": posixpath.dirname(path),
        "name": posixpath.basename(path),
        "step": "" if step is None else str(step),
        "stem": stem,
        "prefix": re.sub(r"[-_]\d+$", "", stem),
        "h5": ".h5" if path.endswith(".h5") else "",
    }


@cache
def _table_of(profile: str) -> ResumeTable:
    return ResumeTable.of(load_profile(profile).resume)


def patterns(path: str, step: int | None, resume: ResumeTable) -> list[str]:
    """Globs of the files that may belong with a snapshot."""
    tables = [resume, *(_table_of(profile) for ending, profile in _PROFILES.items() if path.endswith(ending))]
    names = placeholders(path, step)
    found = [glob.escape(fill(entry, names)) for table in tables for entry in (*table.needs, *table.companions)]
    if path.endswith(".index"):
        found += [glob.escape(path.removesuffix(".index")) + ending for ending in _TENSORFLOW]
    return found
