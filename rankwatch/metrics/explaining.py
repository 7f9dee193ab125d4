"""Showing where each series came from, and which lines gave none."""

from collections.abc import Sequence

from msgspec import Struct

from rankwatch.metrics.log_files import LogFile
from rankwatch.metrics.parsing.unread import UnreadLine
from rankwatch.metrics.series import Series
from rankwatch.text import printable

_MOST_UNREAD = 5


class SeriesOrigin(Struct, frozen=True):
    name: str
    rank: int | None
    source: str
    logged_as: str | None  # its tag or column, or the name of the series that was chosen for it
    profile: str | None  # whose rule read it from text
    sample: str | None  # the first line that gave it a value; binary files have none


class Explanation(Struct, frozen=True):
    origins: list[SeriesOrigin]
    unread: list[UnreadLine]


def explain(series: Sequence[Series], files: Sequence[LogFile]) -> Explanation:
    """The files must have been read with `explains`."""
    texts = [file.text for file in files if file.text]
    # A series that stands in for another shares its columns.
    from_text = {id(own.values): text.origin(*key) for text in texts for key, own in text.series.items()}
    origins = []
    for one in series:
        profile, sample = from_text.get(id(one.values)) or (None, one.sample and printable(one.sample))
        origins.append(SeriesOrigin(one.name, one.rank, one.source, one.logged_as, profile, sample))
    unread: dict[str, UnreadLine] = {}
    for line in (line for text in texts if text.unread for line in text.unread.frequent()):
        earlier = unread.get(line.pattern)
        unread[line.pattern] = UnreadLine(earlier.count + line.count, earlier.sample, line.pattern) if earlier else line
    return Explanation(origins, sorted(unread.values(), key=lambda line: -line.count)[:_MOST_UNREAD])
