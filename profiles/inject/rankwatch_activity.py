"""What the thread that trains is doing at this instant, seen from a thread of ours: work, a wait, or something aside.

Nothing of the job's is patched for this. The stack tells where it is, and the kernel whether it is asleep there.
"""

import gc
import os
import re
import sys
import threading
from types import CodeType
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Tuple

WORK, WAIT, ASIDE = "work", "wait", "aside"
ENGINE = "engine"  # MXNet's calls wait alike for other ranks and for this rank's own engine.
_WAIT_IF_ASLEEP = "asleep"  # backward() computes, and then waits for the other ranks' gradients.

_MAX_FRAMES, _MAX_CODES = 200, 20_000
_TRANSPARENT = re.compile(r"/rankwatch_\w+\.py$|/contextlib\.py$|/torch/(?:_ops|_dynamo/eval_frame)\.py$")
# By "FILE:FUNCTION" of the innermost frame. The first match decides.
_PLACES = [
    (WAIT, re.compile(r"/torch/distributed/(?:distributed_c10d|c10d_logger)\.py:|/torch/cuda/.*:synchronize$")),
    (WAIT, re.compile(r"/(?:horovod/.*mpi_ops\.py:|deepspeed/comm/)")),
    (_WAIT_IF_ASLEEP, re.compile(r"/torch/(?:autograd/|distributed/(?!checkpoint)|nn/parallel/distributed\.py)")),
    (ENGINE, re.compile(r"/mxnet/(?:.*:(?:asnumpy|waitall|wait_to_read)$|kvstore)")),
]
# Methods written in C have no frame, so they are known by the name on the caller's line.
_WAITS_FOR_RANKS = frozenset(["wait", "Allreduce", "allreduce", "Barrier", "Bcast", "Allgather"])
_WAITS_FOR_GPU = frozenset(["item", "cpu", "tolist", "to", "cuda", "synchronize"])
_ASIDE = re.compile(
    r"_?(?:run_|do_)?(?:eval|evaluate|evaluation|validate|validation|test)(?:_(?:model|loop|step|(?:one_)?epoch))?$"
    r"|_?save(?:_(?:checkpoint|ckpt|model|snapshot|state|pretrained|parameters))?$|estimate_loss$"
)
_ASIDE_FILES = re.compile(r"/(?:loops/evaluation_loop|torch/distributed/checkpoint/.*)\.py:|/base_module\.py:score$")


class _Code:
    """What is known of one function."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # Held, so that no other gets its id.
        place = f"{code.co_filename}:{code.co_name}"
        self.is_transparent = bool(_TRANSPARENT.search(code.co_filename))
        self.is_aside = bool(_ASIDE.match(code.co_name) or _ASIDE_FILES.search(place))
        self.activity = next((activity for activity, pattern in _PLACES if pattern.search(place)), WORK)
        self._lines: Dict[FrozenSet[str], FrozenSet[int]] = {}

    def calls(self, names: FrozenSet[str], line: int) -> bool:
        if names not in self._lines:
            self._lines[names] = frozenset(() if names.isdisjoint(self.code.co_names) else self._lines_with(names))
        return line in self._lines[names]

    def _lines_with(self, names: FrozenSet[str]) -> List[int]:
        dis = sys.modules["dis"]  # Both frameworks have imported it.
        starts, line, lines = dict(dis.findlinestarts(self.code)), 0, []
        for instruction in dis.get_instructions(self.code):
            line = starts.get(instruction.offset) or line
            if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval in names:
                lines.append(line)
        return lines


class Glimpse(NamedTuple):
    activity: str
    frames: Tuple[Tuple[_Code, int], ...]  # the innermost first, each with its line


class TrainingThread:
    """Make it on that thread, at a step."""

    def __init__(self) -> None:
        self.pid, self.ident = os.getpid(), threading.get_ident()
        self.folder = os.path.realpath("/proc/thread-self")
        self._stat = os.open(self.folder + "/stat", os.O_RDONLY)
        self._codes: Dict[int, _Code] = {}
        # A function that holds the whole loop is no evaluation, whatever its name.
        self._around_loop = {code.code for code, _ in self._frames(False) if code.is_aside}

    def _frames(self, with_lines: bool) -> List[Tuple[_Code, int]]:
        """No frame is kept: it would keep the job's tensors alive."""
        if len(self._codes) > _MAX_CODES:
            self._codes.clear()
        frames: List[Tuple[_Code, int]] = []
        # A collection inside _current_frames() can deadlock Python 3.11.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            frame = sys._current_frames().get(self.ident)
            while frame is not None and len(frames) < _MAX_FRAMES:
                code = self._codes.get(id(frame.f_code))
                if code is None:
                    code = self._codes[id(frame.f_code)] = _Code(frame.f_code)
                if not code.is_transparent:
                    frames.append((code, frame.f_lineno or 0 if with_lines or not frames else 0))
                frame = frame.f_back
        finally:
            if was_collecting:
                gc.enable()
        return frames

    def state(self) -> str:
        """R if it runs or is ready to, S if it is asleep, and D if it waits for a disk."""
        try:
            return os.pread(self._stat, 32, 0).rpartition(b") ")[2][:1].decode("ascii", "replace")
        except OSError:
            return ""

    def glimpse(self, with_lines: bool) -> Optional[Glimpse]:
        frames = self._frames(with_lines)
        return Glimpse(self._activity(frames), tuple(frames)) if frames else None

    def _activity(self, frames: List[Tuple[_Code, int]]) -> str:
        if any(code.is_aside and code.code not in self._around_loop for code, _ in frames):
            return ASIDE
        code, line = frames[0]
        if code.activity == _WAIT_IF_ASLEEP or code.calls(_WAITS_FOR_RANKS, line):
            return WAIT if self.state() == "S" else WORK
        return WAIT if _uses_gpu() and code.calls(_WAITS_FOR_GPU, line) else code.activity

    def cpu_times(self) -> Dict[str, Tuple[float, float]]:
        """The seconds that it has run, and has stood in line for a CPU; under MXNet, for all threads, by folder."""
        threads = os.path.dirname(self.folder)
        folders = [f"{threads}/{name}" for name in os.listdir(threads)] if "mxnet" in sys.modules else [self.folder]
        times = {}
        for folder in folders:
            try:
                with open(folder + "/schedstat", "rb", 0) as file:
                    ran, queued, _ = file.read(128).split()
            except (OSError, ValueError):
                continue  # The thread has ended, or this kernel keeps no such count.
            times[folder] = (int(ran) / 1e9, int(queued) / 1e9)
        return times


def _uses_gpu() -> bool:
    return bool(getattr(sys.modules.get("torch.cuda"), "_initialized", False))


class Tally:
    """Seconds by activity, from when it is made."""

    def __init__(self, thread: TrainingThread) -> None:
        self._thread = thread
        self._before = thread.cpu_times()
        self.seconds = dict.fromkeys((WORK, WAIT, ASIDE, ENGINE), 0.0)
        self.samples = 0

    def add(self, activity: str, seconds: float) -> None:
        self.seconds[activity] += seconds
        self.samples += 1

    def totals(self) -> Dict[str, float]:
        used = {
            folder: (ran - self._before[folder][0], queued - self._before[folder][1])
            for folder, (ran, queued) in self._thread.cpu_times().items()
            if folder in self._before
        }
        ran, queued = used.pop(self._thread.folder, (0.0, 0.0))
        # MXNet computes on other threads. While the busiest of them works, the rank is not waiting for others.
        engine = max(used.values(), key=sum, default=(0.0, 0.0)) if self.seconds[ENGINE] else (0.0, 0.0)
        totals = {
            "seconds": sum(self.seconds.values()),
            "wait_s": self.seconds[WAIT] + max(0.0, self.seconds[ENGINE] - sum(engine)),
            "aside_s": self.seconds[ASIDE],
            "cpu_s": ran + engine[0],
            "queued_s": queued + engine[1],
        }
        return {"samples": self.samples, **{name: round(value, 3) for name, value in totals.items()}}
