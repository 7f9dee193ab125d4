"""A few seconds of a rank's stacks, for `rankwatch slow`. backends/agent/time_use.py is the other end.

sampling/ID-SECONDS.ask    the request, to every rank of this host
sampling/ID.RANK.json      an answer
"""

import gc
import json
import os
import resource
import sys
import time
from typing import Dict, List, Optional, Set, Tuple

import rankwatch_activity as activity
import rankwatch_patching as patching
import rankwatch_rank
import rankwatch_records as records
import rankwatch_steps as steps

_MAX_STACKS, _MAX_SIZES = 400, 10_000
_LOADERS = ("_SingleProcessDataLoaderIter", "_MultiProcessingDataLoaderIter")
_folder = os.path.join(os.environ.get("RANKWATCH_PROBE", ""), "sampling")


def _major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


class _Sample:
    def __init__(self, thread: activity.TrainingThread, name: str, seconds: float) -> None:
        self.name, self._thread = name, thread
        self._began, self._seconds = time.monotonic(), seconds
        self._whole = activity.Tally(thread)
        self._first_half: Optional[Dict[str, float]] = None
        self._step, self._faults = steps.latest(), _major_faults()
        self._stacks: Dict[activity.Glimpse, float] = {}
        self._disk_s = self._gc_s = 0.0
        self._gc_began: Optional[float] = None
        self._sizes: List[int] = []
        gc.callbacks.append(self._on_collection)

    def _on_collection(self, phase: str, info: object) -> None:
        now = time.monotonic()
        if phase == "stop" and self._gc_began:
            self._gc_s += now - self._gc_began
        self._gc_began = now

    def note_size(self, size: int) -> None:
        if len(self._sizes) < _MAX_SIZES:
            self._sizes.append(size)

    def add(self, seen: activity.Glimpse, state: str, seconds: float) -> None:
        seconds = min(seconds, time.monotonic() - self._began)
        self._whole.add(seen.activity, seconds)
        self._stacks[seen] = self._stacks.get(seen, 0.0) + seconds
        if state == "D":
            self._disk_s += seconds
        if self._first_half is None and time.monotonic() - self._began >= self._seconds / 2:
            self._first_half = self._whole.totals()

    @property
    def is_over(self) -> bool:
        return time.monotonic() - self._began >= self._seconds

    def finish(self) -> Dict[str, object]:
        gc.callbacks.remove(self._on_collection)
        first, last = self._step, steps.latest()
        count = max(0, last.number - first.number) if first and last else 0
        places: Dict[Tuple[str, str, int], int] = {}
        stacks = []
        for seen, seconds in sorted(self._stacks.items(), key=lambda item: -item[1])[:_MAX_STACKS]:
            frames = ((code.code.co_name, code.code.co_filename, line) for code, line in seen.frames)
            numbers = [places.setdefault(frame, len(places)) for frame in frames]
            stacks.append({"activity": seen.activity, "seconds": round(seconds, 4), "frames": numbers})
        return {
            "pid": os.getpid(),
            "whole": self._whole.totals(),
            "first_half": self._first_half,
            "steps": count,
            "step_s": (last.clock - first.clock) / count if first and last and count else None,
            "gc_s": self._gc_s,
            "disk_s": self._disk_s,
            "major_faults": _major_faults() - self._faults,
            "input_size": sum(self._sizes) / len(self._sizes) if self._sizes else None,
            "cpus": sorted(os.sched_getaffinity(int(os.path.basename(self._thread.folder)))),
            "frames": sorted(places, key=places.__getitem__),
            "stacks": stacks,
        }


class Sampler:
    """Two people may ask at once, so it keeps a sample for each."""

    def __init__(self, thread: activity.TrainingThread) -> None:
        self._thread = thread
        self._samples: List[_Sample] = []
        self._taken: Set[str] = set()
        self._patches = patching.Patches()

    @property
    def is_on(self) -> bool:
        return bool(self._samples)

    def take_requests(self) -> None:
        try:
            asked = {name for name in os.listdir(_folder) if name.endswith(".ask")}
        except OSError:
            return
        for request in asked - self._taken:
            name, _, seconds = request[: -len(".ask")].partition("-")
            if not self._samples:
                self._measure_inputs()
            self._samples.append(_Sample(self._thread, name, float(seconds)))
        self._taken = asked

    def _measure_inputs(self) -> None:
        loading = sys.modules.get("torch.utils.data.dataloader")
        for loader in filter(None, (getattr(loading, name, None) for name in _LOADERS)):
            self._patches.set(
                loader, "_next_data", patching.with_result(loader._next_data, records.hook(self._note_batch))
            )

    def _note_batch(self, batch: object) -> None:
        size = patching.input_size(batch)
        if size:
            for sample in list(self._samples):
                sample.note_size(size)

    def add(self, seen: activity.Glimpse, seconds: float) -> None:
        if not self._samples:
            return
        state = self._thread.state() if seen.activity == activity.WORK else ""
        for sample in list(self._samples):
            sample.add(seen, state, seconds)
            if sample.is_over:
                self._samples.remove(sample)
                _answer(sample.name, sample.finish())
        if not self._samples:
            self._patches.undo()


def _answer(name: str, document: Dict[str, object]) -> None:
    path = os.path.join(_folder, f"{name}.{rankwatch_rank.current()}")
    try:
        with open(path + ".new", "w") as file:
            file.write(json.dumps(document))
        os.rename(path + ".new", path + ".json")
    except OSError:
        return  # The rank is then reported as one that gave no answer.
