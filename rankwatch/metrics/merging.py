"""Several sources of one rank, seen as one."""

from collections.abc import Mapping, Sequence

from rankwatch.metrics.choices import Choices, apply_choices
from rankwatch.metrics.names import is_test
from rankwatch.metrics.series import Series
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import Mention, SeriesKey, Source


class MergedSource:
    """A Source that takes each fact from the first of `sources` that has it, so a series never mixes two.

    List the surest first: the probe, then the trainer's own files, then the log's text.
    """

    def __init__(self, sources: Sequence[Source], rank: int | None = None, choices: Choices | None = None) -> None:
        """`choices` may change later."""
        self.sources, self.rank, self._choices = sources, rank, choices

    @property
    def series(self) -> Mapping[SeriesKey, Series]:
        tables = [series for source in self.sources if (series := source.series)]
        merged = tables[0] if len(tables) == 1 else self._merge(tables)
        return apply_choices(merged, self._choices) if self._choices else merged

    def _merge(self, tables: list[Mapping[SeriesKey, Series]]) -> dict[SeriesKey, Series]:
        merged: dict[SeriesKey, Series] = {}
        for table in tables:
            merged |= {key: series for key, series in table.items() if series and key not in merged}
        # A log that names snapshots has its test results in step with them. A trainer's file may count otherwise.
        if tables and (log := self.sources[-1]).snapshots:
            for key, series in log.series.items():
                if series and is_test(series.name) and merged[key].goes_back:
                    merged[key] = series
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
