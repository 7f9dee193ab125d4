"""Whether a job's pace has fallen and stays there. It goes by one rank's records, and has no clock of its own."""

from collections import deque
from statistics import median

from rankwatch.metrics.probe.records import Work
from rankwatch.store.slowdown import Slowdown

_FALL, _RECOVERY = 0.8, 0.9  # of the usual pace
_WARM_UP, _RECENT, _FEWEST_USUAL, _MOST_USUAL = 2, 10, 6, 300  # records


def _pace(record: Work) -> float:
    """Steps a second, without the time in evaluation and saves."""
    training = 1 - record.aside_s / record.seconds if record.seconds else 1
    return 1 / (record.step_s * max(0.1, training))


class PaceTracker:
    """A pause, however long, makes one slow record. A slowdown takes nine of ten."""

    def __init__(self) -> None:
        self.slowdown: Slowdown | None = None
        self._seen = 0
        self._usual: deque[float] = deque(maxlen=_MOST_USUAL)
        self._recent: deque[Work] = deque()

    @property
    def can_judge(self) -> bool:
        return len(self._usual) >= _FEWEST_USUAL

    def take(self, record: Work) -> None:
        self._seen += 1
        if self._seen <= _WARM_UP or record.step_s <= 0:
            return
        self._recent.append(record)
        if len(self._recent) <= _RECENT:
            return
        oldest = self._recent.popleft()
        if not self.slowdown:
            self._usual.append(_pace(oldest))
        if self.can_judge:
            self.slowdown = self._judge(median(self._usual))

    def _judge(self, usual: float) -> Slowdown | None:
        paces = [_pace(record) for record in self._recent]
        pace = median(paces)
        if earlier := self.slowdown:
            return None if pace >= _RECOVERY * usual else Slowdown(earlier.since, earlier.step, usual, pace)
        if pace > _FALL * usual or sum(recent < _RECOVERY * usual for recent in paces) < _RECENT - 1:
            return None
        # It began where the records from there on lie furthest below the midway pace. An earlier dip is no part of it.
        shortfalls = [(usual + pace) / 2 - recent for recent in paces]
        first = self._recent[max(range(_RECENT), key=lambda start: sum(shortfalls[start:]))]
        step = max(0, first.step - round(first.seconds / first.step_s))
        return Slowdown(first.at - first.seconds, step, usual, pace)
