"""Every point of a run or of some files, in columns, which hold a million points at little cost."""

from collections.abc import Sequence

from msgspec import Struct

from rankwatch.metrics.explaining import Explanation as Explanation
from rankwatch.metrics.explaining import SeriesOrigin as SeriesOrigin
from rankwatch.metrics.explaining import explain
from rankwatch.metrics.log_files import LogFile, joined_series
from rankwatch.metrics.names import COMMON
from rankwatch.metrics.series import Columns as Columns
from rankwatch.metrics.series import Series as Series
from rankwatch.metrics.series import whole as whole


class SeriesSet(Struct, frozen=True):
    run: str | None  # its id; None for files
    series: list[Series]  # the common ones first
    total_steps: float | None
    files: Sequence[LogFile]

    def explain(self) -> Explanation:
        return explain(self.series, self.files)


def series_of(files: Sequence[LogFile], run: str | None = None) -> SeriesSet:
    """Later logs go on from earlier ones, so the last total holds. Files that stand alone must agree on it."""

    def order(series: Series) -> tuple[int, str, int]:
        place = COMMON.index(series.name) if series.name in COMMON else len(COMMON)
        return place, series.name, -1 if series.rank is None else series.rank

    totals = [total for file in files if (total := file.reader.total_steps)]
    is_unclear = len(set(totals)) > 1 and any(file.stands_alone for file in files)
    total_steps = whole(totals[-1]) if totals and not is_unclear else None
    return SeriesSet(run, sorted(joined_series(files), key=order), total_steps, files)
