"""What a source of metrics gives: series, and mentions of snapshots."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from rankwatch.errors import InputError, did_you_mean
from rankwatch.metrics.names import better_of, is_test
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


def choose_by(logs: Sequence[Log], wanted: str | None = None) -> str:
    """The series to rank by: `wanted`, or test_loss, test_accuracy, or any test result with a known direction."""
    names = list(dict.fromkeys(name for log in logs for name, _ in log.series))
    if wanted is None:
        others = [name for name in names if is_test(name) and better_of(name) and "batch" not in name]
        others.sort(key=lambda name: not re.search("(?i)miou|map|top.?1", name))
        return next((name for name in ("test_loss", "test_accuracy", *others) if name in names), "test_loss")
    if wanted not in names:
        there = f"There are: {', '.join(names)}." if names else "No series was read."
        raise InputError(f"There is no series {wanted!r}.{did_you_mean(wanted, names)} {there}")
    return wanted
