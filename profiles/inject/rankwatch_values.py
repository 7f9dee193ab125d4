"""The numbers that a job hands to its trainer or its logger."""

import math
import numbers
import os
import time
from typing import Any, Dict, Iterable, Mapping, Optional, Set, Tuple

import rankwatch_rank
import rankwatch_records as records
import rankwatch_ticker as ticker

# Bytes at once, and bytes a second after that. Past them only each name's latest value is written, as there is room.
_BUDGET_OF_RANK_0, _BUDGET_OF_OTHERS = (8_000_000, 100), (1_000_000, 5)
_MOST_NAMES, _LONGEST_NAME = 200, 100
_ALWAYS_WANTED = ("loss", "acc")

Place = Tuple[str, Optional[float], Optional[float]]  # who was given the values, the step, and the epoch


class _Values:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.owners: Dict[str, str] = {}  # A name that is given to two loggers is taken from the first.
        self.waiting: Dict[str, Tuple[Place, float]] = {}
        self._began = time.monotonic()
        self._spent = 0

    def accepts(self, name: str, via: str) -> bool:
        if name not in self.owners:
            is_wanted = any(word in name.lower() for word in _ALWAYS_WANTED)
            if len(self.owners) >= _MOST_NAMES * (2 if is_wanted else 1) or len(name) > _LONGEST_NAME:
                return False
        return self.owners.setdefault(name, via) == via

    def _has_room(self) -> bool:
        if self._spent < _BUDGET_OF_OTHERS[0]:
            return True  # Asking for the rank costs more than the rest of this.
        burst, rate = _BUDGET_OF_OTHERS if rankwatch_rank.current() else _BUDGET_OF_RANK_0
        return self._spent < burst + rate * (time.monotonic() - self._began)

    def write_if_room(self, is_last: bool = False) -> None:
        if not self.waiting or not (is_last or self._has_room()):
            return
        by_place: Dict[Place, Dict[str, float]] = {}
        for name in list(self.waiting):
            entry = self.waiting.pop(name, None)  # The ticker and the job may both be here.
            if entry:
                by_place.setdefault(entry[0], {})[name] = entry[1]
        for (via, step, epoch), values in by_place.items():
            self._spent += records.write("values", via=via, step=step, epoch=epoch, values=values)


_values = _Values()
_trainers_names: Set[str] = set()


def _own_values() -> _Values:
    global _values
    if _values.pid != os.getpid():  # A fork starts anew.
        _values = _Values()
    return _values


def as_number(value: Any) -> Optional[float]:
    """None for anything else, and for a tensor on a GPU: reading that would wait for the GPU."""
    if isinstance(value, (float, int, numbers.Real)):  # The first two spare the slow check of the third.
        return float(value)
    if getattr(value, "is_cpu", False) and value.numel() == 1 and not value.is_complex():
        return float(value.item())
    return None


def _position(value: object) -> Optional[float]:
    number = as_number(value)
    return number if number is not None and math.isfinite(number) else None


def note(via: str, named: Mapping[str, object], step: object, epoch: object = None) -> None:
    values, place = _own_values(), (via, _position(step), _position(epoch))
    for name, value in named.items():
        number = as_number(value)
        if isinstance(name, str) and number is not None and values.accepts(name, via):
            values.waiting[name] = (place, number)
    values.write_if_room()
    if values.waiting:
        ticker.ensure_ticking()


def expect_from_trainer(names: Iterable[str]) -> None:
    """A trainer is about to pass values that we have on to its loggers, under these names."""
    if len(_trainers_names) < 10 * _MOST_NAMES:
        _trainers_names.update(names)


def is_from_trainer(name: str) -> bool:
    return name in _trainers_names


@records.hook
def _write_values(is_last: bool) -> None:
    _own_values().write_if_room(is_last)


ticker.subscribe(_write_values)
