"""What a source of metrics gives: series, and mentions of snapshots."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from rankwatch.metrics.parsing.recorder import Mention
from rankwatch.metrics.series import Series
from rankwatch.metrics.snapshot_names import base_name, is_companion_name, is_snapshot_name


class Log(Protocol):
    """What a LogReader has read."""

    @property
    def series(self) -> Mapping[tuple[str, int | None], Series]: ...

    @property
    def snapshots(self) -> Sequence[Mention]: ...


class Named(NamedTuple):
    mention: Mention
    log: int  # an index into the logs


def named_in(logs: Sequence[Log]) -> dict[str, Named]:
    """By path, in the order of saving. A path that is saved again is the later snapshot.

    The files inside a snapshot that is a folder are left out.
    """
    named: dict[str, Named] = {}
    for index, log in enumerate(logs):
        for mention in log.snapshots:
            path = mention.path.rstrip("/") or "/"
            named.pop(path, None)
            named[path] = Named(mention, index)
    folders = {path for path in named if is_snapshot_name(base_name(path), True)}
    holding = {posixpath.dirname(path) for path in named} - folders
    return {
        path: entry
        for path, entry in named.items()
        if posixpath.dirname(path) not in folders and path not in holding and not is_companion_name(base_name(path))
    }
