"""Where a Python process is, from a dump by the probe, faulthandler or py-spy."""

import re
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from rankwatch.text import printable

_THREAD = re.compile(r"(?:Current thread|Thread|Stack) ")
_FAULTHANDLER_FRAME = re.compile(r'\s+File "(?P<file>.*)", line (?P<line>\d{1,9}|\?+) in (?P<function>.+)')
_PY_SPY_FRAME = re.compile(r"\s+(?P<function>\S+) \((?P<file>.*?)(?::(?P<line>\d{1,9}))?\)")
_LOOP = re.compile(r"\s+in the loop of lines (\d{1,9})-(\d{1,9})")
# What the probe and the agent add to a dump, or give in place of one.
_FINISHED = "The program has ended, and Python is exiting."
_HOLDS_GIL = "A long call holds the GIL."
# A main thread whose outermost frame is one of these was called by Python's exit.
_EXIT_HANDLERS = {
    ("_notify_shutdown", "base.py"),  # MXNet
    ("_exit_function", "util.py"),  # multiprocessing
    ("_exitfunc", "weakref.py"),
}
_MAX_LINE = 1200
_NOT_THE_JOBS = re.compile(r"^<frozen importlib|/lib/rankwatch_(?!trace\.)\w*\.py$")

_FRAMEWORK = re.compile(
    r"(?:^|-packages/|/python/|/pytorch/)"
    r"(?:torch|mxnet|horovod|deepspeed|mpi4py|jax|tensorflow|byteps|accelerate|apex)/"
)
# Python's own ways to block, which say nothing of what is waited for.
_PLUMBING = re.compile(
    r"(?:^|/python[\d.]+t?/)(?:(?:threading|queue|selectors|socket|ssl|subprocess|contextlib)\.py"
    r"|(?:multiprocessing|concurrent|asyncio|http|urllib)/.*)$"
)
_LIBRARY = re.compile(r"-packages/|/lib/python[\d.]+t?/|^<frozen")
# In a framework, these block until other ranks have done their part, or on a device that is waiting for them.
_WAITS = re.compile(
    r"all_?(?:reduce|gather|to_?all)\w*|reduce(?:_scatter\w*)?|broadcast\w*|(?:monitored_)?barrier|gather\w*|scatter"
    r"|i?(?:send|recv)(?:_object_list)?|batch_isend_irecv|synchronize|backward"
    r"|(?:init|destroy)_process_group|new_group|sync_module_states|sync_params_and_buffers|verify_param_shape\w*"
    r"|asnumpy|asscalar|waitall|wait_to_read|block_until_ready"
)
_WAITS_IN_FILE = {
    "kvstore.py": re.compile(r"init|push|pull|pushpull|row_sparse_pull|set_optimizer|create"),
    "kvstore_server.py": re.compile(r"run"),
    "distributed.py": re.compile(r"pre_forward"),  # DDP agrees on its buckets here
}
_NAMES = {"run": "kvstore server", "pre_forward": "DDP's forward"}


class Frame(NamedTuple):
    function: str
    file: str
    line: int | None
    loops: tuple[tuple[int, int], ...] = ()  # the first and last line of each that it is in

    @property
    def place(self) -> str:
        """The same on every host, wherever the code is installed."""
        name = self.file.rpartition("/")[2]
        return name if self.line is None else f"{name}:{self.line}"

    @property
    def is_the_jobs(self) -> bool:
        """Whether it is in the job's own code, and not in a library's."""
        return not (_LIBRARY.search(self.file) or _FRAMEWORK.search(self.file) or _PLUMBING.search(self.file))

    def __str__(self) -> str:
        path = "/".join(self.file.rpartition("-packages/")[2].split("/")[-3:])
        return f"{self.function} ({path}{'' if self.line is None else f':{self.line}'})"


class Stack(Struct, frozen=True, dict=True):
    """The main thread's frames, innermost first. With no frames and `main_finished` false, nothing is known."""

    frames: tuple[Frame, ...] = ()
    main_finished: bool = False
    holds_gil: bool = False
    other_threads: frozenset[tuple[str, ...]] = frozenset()

    @property
    def known(self) -> bool:
        return bool(self.frames) or self.main_finished

    @property
    def key(self) -> tuple[tuple[str, str], ...]:
        return tuple((frame.function, frame.place) for frame in self.frames)

    @property
    def calls(self) -> tuple[object, ...]:
        """As `key`, without the innermost line."""
        return (self.frames[0].function, *self.key[1:]) if self.frames else ()

    def since_fork(self) -> "Stack":
        """Without the frames that a child of multiprocessing has from its parent."""
        return Stack(tuple(takewhile(lambda frame: frame.function != "_bootstrap", self.frames)))

    def is_past_a_loop_of(self, other: "Stack") -> bool:
        """Whether the other is still in a loop that this has left."""
        theirs = other.frames[::-1]
        for depth, (own, their) in enumerate(zip(self.frames[::-1], theirs, strict=False)):
            if own.function != their.function or own.line is None or their.line is None:
                return False
            if own.line != their.line and their.loops:
                return any(own.line > last for _, last in their.loops)
            if own.line != their.line:
                in_a_shared_loop = any(frame.loops for frame in theirs[:depth])
                return own.line > their.line and not in_a_shared_loop and any(frame.loops for frame in theirs[depth:])
        return False

    @property
    def depth_in_libraries(self) -> int:
        """How many frames lie inside the job's own innermost one."""
        return next((depth for depth, frame in enumerate(self.frames) if frame.is_the_jobs), len(self.frames))

    @property
    def runs_a_program(self) -> bool:
        return any(frame.file.endswith("/subprocess.py") for frame in self.frames[: self.depth_in_libraries])

    @property
    def own_line(self) -> str:
        """The innermost line of the job's own code."""
        return next((frame.place for frame in self.frames if frame.is_the_jobs), "")

    @property
    def waits(self) -> bool:
        """Whether this is a known way to wait for other ranks."""
        return self._wait is not None

    @property
    def where(self) -> str:
        if self.main_finished:
            return "Python's exit"
        if self._wait or not self.frames:
            return self._wait or "an unknown place"
        frame = next((frame for frame in self.frames if not _PLUMBING.search(frame.file)), self.frames[0])
        if frame.file.endswith("/dataloader.py"):
            return "DataLoader"
        return frame.place if frame.function.startswith("<") else frame.function

    @cached_property
    def _wait(self) -> str | None:
        # A frame of the user's ends the search: a hook that hangs inside backward is not waiting for anybody.
        for frame in self.frames:
            if _PLUMBING.search(frame.file):
                continue
            if not _FRAMEWORK.search(frame.file) or "/data/" in frame.file.rpartition("-packages")[2]:
                return None
            function, file = frame.function.lstrip("_"), frame.file.rpartition("/")[2]
            if _WAITS.fullmatch(function):
                return function
            if file in _WAITS_IN_FILE and _WAITS_IN_FILE[file].fullmatch(function):
                return _NAMES.get(function, f"kvstore.{function}")
        return None


@lru_cache(maxsize=256)
def parse_dump(text: str) -> Stack:
    lines = text.splitlines()
    threads: list[tuple[str, list[str]]] = []
    for line in lines:
        if _THREAD.match(line):
            threads.append((line, []))
        elif threads and line.strip():
            threads[-1][1].append(line[:_MAX_LINE].rstrip())
    main, frames = _main_thread(threads, text) or [], list[Frame]()
    for line in main:
        if frame := _frame(line):
            frames.append(frame)
        elif frames and (loop := _LOOP.fullmatch(line)):
            frames[-1] = frames[-1]._replace(loops=(*frames[-1].loops, (int(loop[1]), int(loop[2]))))
    others = frozenset(tuple(thread) for _, thread in threads if thread is not main)
    shown = tuple(frame for frame in frames if not _NOT_THE_JOBS.search(frame.file))
    return Stack(shown, _FINISHED in lines or _is_exiting(frames), _HOLDS_GIL in lines, others)


def _is_exiting(frames: list[Frame]) -> bool:
    """A stack that lacks the program's module is no proof: a greenlet's does too, and one that was cut short."""
    names = [(frame.function, frame.file.rpartition("/")[2]) for frame in frames]
    # A forked or spawned child leaves through multiprocessing, with the frames of its parent's module still below.
    return ("_shutdown", "threading.py") in names or (bool(names) and names[-1] in _EXIT_HANDLERS)


def _main_thread(threads: list[tuple[str, list[str]]], text: str) -> list[str] | None:
    if not threads:
        return None
    if "most recent call first" in threads[-1][0]:
        # faulthandler lists the oldest thread last, and gives up with "..." after a hundred.
        return None if threads[-1][1][-1:] == ["..."] else threads[-1][1]
    process = re.match(r"Process (\d+)", text)
    own_id = f"Thread {process[1]} " if process else "\n"
    named = (lines for title, lines in threads if '"MainThread"' in title or title.startswith(own_id))
    # With --nonblocking, py-spy may know neither names nor ids.
    in_module = (lines for _, lines in threads if lines and "<module>" in lines[-1])
    return next(named, None) or next(in_module, None)


def _frame(line: str) -> Frame | None:
    found = _FAULTHANDLER_FRAME.fullmatch(line) or _PY_SPY_FRAME.fullmatch(line)
    if not found:
        return None
    number = found["line"] or ""
    function = found["function"].rpartition(".")[2]  # Only py-spy names the class.
    return Frame(printable(function), printable(found["file"]), int(number) if number.isdigit() else None)
