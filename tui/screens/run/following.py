"""What the tabs of a run screen share: the run, and the latest of what its supervisor has said."""

from collections.abc import Sequence
from functools import lru_cache

from rankwatch.api.curves import Across, Curves
from rankwatch.api.logs import LogText
from rankwatch.api.run import AsyncRun, Highlights
from rankwatch.job.plan import Process
from rankwatch.structs import replace
from rankwatch.tui.screens.run.ranks import worst_first

_FIRST_TRENDS = 64


class Following:
    def __init__(self, run: AsyncRun) -> None:
        self.run = run
        self.status = replace(run.last_known(), caught_up=False, finished=False)
        self.highlights = Highlights()
        # A log view keeps its place when it is shown the same object again.
        self._log = lru_cache(16)(lambda attempt, process, _: run.logs.text(attempt, process))
        self._trends: dict[int, list[float]] = {}
        self._drawn_ranks: set[int] = set()
        self._curves: tuple[object, Curves] = (None, Curves())

    @property
    def best_path(self) -> str | None:
        return self.highlights.best.path if self.highlights.best else None

    def log(self, attempt: int, process: Process | None) -> LogText:
        """The merged log is opened anew when ranks have been found."""
        return self._log(attempt, process, None if process else tuple(self.run.plan(attempt).logs))

    def trend(self, rank: int, count: int) -> Sequence[float]:
        self._drawn_ranks.add(rank)
        return self._trends.get(rank, [])[-count:]

    async def fetch_trends(self) -> None:
        """Of a large run, only for the rows that are in sight."""
        if not self._trends:  # No row has been drawn with one yet, and these come first.
            self._drawn_ranks |= {process.rank for process in worst_first(self.status)[:_FIRST_TRENDS]}
        ranks, self._drawn_ranks = sorted({*self._drawn_ranks, *range(_FIRST_TRENDS)}), set()
        self._trends |= await self.run.trends(ranks)

    async def curves(self, names: list[str] | None, x: Across = "step") -> Curves:
        asked, known = self._curves
        curves = await self.run.curves(names, x, known.revision if asked == (names, x) else None) or known
        self._curves = ((names, x), curves)
        return curves
