"""What every source of metrics gives, be it the probe, a trainer's own file or a log's text."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from rankwatch.errors import InputError, did_you_mean
from rankwatch.metrics.names import better_of, is_test
from rankwatch.metrics.series import Series, whole
from rankwatch.metrics.snapshot_names import base_name, is_companion_name, is_snapshot_name

SeriesKey = tuple[str, int | None]  # a name and a rank


class Mention(Struct, frozen=True):
    """A source's word that a snapshot was saved."""

    path: str
    step: int | None  # the number in its name; failing that, the step or epoch that the source had reached
    rank: int | None = None
    at_step: float | None = None
    at_epoch: float | None = None
    points_before: dict[str, int] = {}  # tells apart runs that share a log


class Source(Protocol):
    """What has been read so far. Its series grow in place, and each says where it came from."""

    @property
    def series(self) -> Mapping[SeriesKey, Series]: ...

    @property
    def snapshots(self) -> Sequence[Mention]: ...

    @property
    def step(self) -> float | None:
        """The latest step, which may be later than any point's."""

    @property
    def total_steps(self) -> float | None:
        """The planned steps, counted as `step` is."""


def epoch_of_batch(source: Source, is_resumed: bool = False) -> int | float | None:
    """The epoch, where the step means nothing without it: MXNet and others count batches from 0 in each.

    A resumed job has not shown how it counts until its first epoch is over, so it has its epoch until then.
    """
    series = next((found for found in source.series.values() if found.name in ("loss", "speed") and found), None)
    if series and series.epochs[-1] > 0 and series.steps[-1] >= 0:
        is_unknown = is_resumed and series.epochs[0] == series.epochs[-1]
        return whole(series.epochs[-1]) if is_unknown or series.counts_again else None
    return None


class Named(NamedTuple):
    mention: Mention
    log: int  # an index into the logs


def named_in(logs: Sequence[Source]) -> dict[str, Named]:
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


def choose_by(logs: Sequence[Source], wanted: str | None = None) -> str:
    """The series to rank by: `wanted`, or test_loss, test_accuracy, or any test result with a known direction."""
    names = list(dict.fromkeys(name for log in logs for name, _ in log.series))
    if wanted is None:
        others = [name for name in names if is_test(name) and better_of(name) and "batch" not in name]
        others.sort(key=lambda name: not re.search("(?i)miou|map|top.?1", name))
        return next((name for name in ("test_loss", "test_accuracy", *others) if name in names), "test_loss")
    if wanted not in names:
        if renamed := next((one for log in logs for one in log.series.values() if one.logged_as == wanted), None):
            return renamed.name
        there = f"There are: {', '.join(names)}." if names else "No series was read."
        raise InputError(f"There is no series {wanted!r}.{did_you_mean(wanted, names)} {there}")
    return wanted
