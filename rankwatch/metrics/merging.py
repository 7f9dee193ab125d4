"""Several sources of one rank, seen as one."""

from collections.abc import Mapping, Sequence

from rankwatch.metrics.series import Series
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import Mention, SeriesKey, Source


class MergedSource:
    """A Source that takes each fact from the first of `sources` that has it, so a series never mixes two.

    List the surest first: the probe, then the trainer's own files, then the log's text.
    """

    def __init__(self, sources: Sequence[Source], rank: int | None = None) -> None:
        self.sources, self.rank = sources, rank

    @property
    def series(self) -> Mapping[SeriesKey, Series]:
        tables = [source.series for source in self.sources if source.series]
        if len(tables) == 1:
            return tables[0]
        merged: dict[SeriesKey, Series] = {}
        for table in tables:
            merged |= {key: series for key, series in table.items() if series and key not in merged}
        return merged

    @property
    def snapshots(self) -> Sequence[Mention]:
        """Sources may spell one path differently, so snapshots are matched by their names."""
        merged: Sequence[Mention] = ()
        for mentions in (source.snapshots for source in self.sources if source.snapshots):
            if merged:
                known = {base_name(mention.path) for mention in merged}
                merged = [*(mention for mention in mentions if base_name(mention.path) not in known), *merged]
            else:
                merged = mentions
        return merged

    @property
    def step(self) -> float | None:
        return next((source.step for source in self.sources if source.step is not None), None)

    @property
    def total_steps(self) -> float | None:
        """Sources may count in batches or in updates, so another's total serves only while they agree on the step."""
        step = self.step
        return next((source.total_steps for source in self.sources if source.total_steps and source.step == step), None)
