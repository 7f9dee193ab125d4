"""A rank's sampled stacks, summed by the function that a reader would look at."""

import re
from collections import Counter, defaultdict
from enum import StrEnum

from msgspec import Struct

from rankwatch.backends.protocol.time_use import RankSample
from rankwatch.diagnosis.stacks import Frame, Stack
from rankwatch.text import printable

_LOADER = re.compile(
    r"/torch/utils/data/|/mxnet/(?:io|gluon/data|image|recordio)\b|/(?:torchdata|webdataset|datasets)/"
)
_MACHINERY = re.compile(r"/(?:torch|mxnet|accelerate|numpy)/|/lib/python[\d.]+t?/(?!site-|dist-)|^<")
_INLINE = ("<listcomp>", "<genexpr>", "<dictcomp>", "<setcomp>", "<lambda>")
_WHOLE_LOOP = 0.97  # A line that holds this much of the time, waits included, is the call that trains.


class Doing(StrEnum):
    WORK = "work"
    LOADING = "loading"
    WAIT = "wait"
    ASIDE = "aside"  # an evaluation or a save


class Place(Struct, frozen=True):
    """The same on every rank, whichever line of it is busiest there."""

    doing: Doing
    function: str
    file: str


class Places:
    """`shares` has each place's share of the rank's time."""

    def __init__(self, sample: RankSample) -> None:
        frames = [Frame(printable(function), printable(file), line) for function, file, line in sample.frames]
        stacks = [(stack, [frames[at] for at in stack.frames]) for stack in sample.stacks if stack.frames]
        seconds = sample.whole.seconds or 1
        inside: defaultdict[Frame, float] = defaultdict(float)
        for stack, own in stacks:
            for frame in set(own):
                inside[frame] += stack.seconds
        total = sum(stack.seconds for stack, _ in stacks)
        around = {frame for frame, held in inside.items() if held >= _WHOLE_LOOP * total}
        engine_s = sum(stack.seconds for stack, _ in stacks if stack.activity == "engine")
        plain_wait_s = sum(stack.seconds for stack, _ in stacks if stack.activity == "wait")
        engine_waits = min(1, max(0, sample.whole.wait_s - plain_wait_s) / engine_s) if engine_s else 0
        self.shares: defaultdict[Place, float] = defaultdict(float)
        self._lines: defaultdict[Place, Counter[int | None]] = defaultdict(Counter)
        for stack, own in stacks:
            share = stack.seconds / seconds
            if stack.activity == "engine":
                self._add(Doing.WAIT, own, around, share * engine_waits)
                self._add(Doing.WORK, own, around, share * (1 - engine_waits))
            else:
                loads = stack.activity == "work" and any(_LOADER.search(frame.file) for frame in own)
                self._add(Doing.LOADING if loads else Doing(stack.activity), own, around, share)

    def _add(self, doing: Doing, frames: list[Frame], around: set[Frame], share: float) -> None:
        frame = _telling_frame(doing, frames, around)
        place = Place(doing, frame.function, frame.file.rpartition("/")[2])
        self.shares[place] += share
        self._lines[place][frame.line] += round(1e6 * share)

    def share_of(self, doing: Doing) -> float:
        return sum(share for place, share in self.shares.items() if place.doing == doing)

    def name(self, place: Place) -> str:
        """As `decode (data.py:16)`, with its busiest line."""
        line = self._lines[place].most_common(1)[0][0]
        return f"{place.function} ({place.file}:{line})"


def _telling_frame(doing: Doing, frames: list[Frame], around: set[Frame]) -> Frame:
    """The innermost of the job's own; under a trainer that has the whole loop, that of a library's model."""
    named = [frame for frame in frames if frame.function not in _INLINE] or frames
    inner = [frame for frame in named if frame not in around]
    own = next((frame for frame in inner if frame.is_the_jobs), None)
    caller = own or next((frame for frame in inner if not _MACHINERY.search(frame.file)), None)
    caller = caller or next((frame for frame in named if frame.is_the_jobs), named[0])
    within = frames[: frames.index(caller)]
    if doing == Doing.LOADING and any(_LOADER.search(frame.file) for frame in within):
        return caller._replace(function="DataLoader" if "/torch/" in within[-1].file else within[-1].function)
    if Stack(tuple(within)).waits:  # `backward` says more than the name of the loop that calls it.
        return caller._replace(function=Stack(tuple(within)).where)
    return caller
