"""A thread of ours in each of a job's Pythons, which writes down every thread's stack when the agent asks.

It holds the GIL while it reads frames, and it is asked through a FIFO, so no signal cuts a call of the job's short.
backends/agent/probes.py is the other end. A process's files in the folder are:

    NAME.fifo      any byte is a request
    NAME.txt       the latest answer, whose first line numbers it
    NAME.main.txt  the main thread's stack, written on a signal, for when a long call keeps the GIL from our thread
"""

import _thread
import atexit
import faulthandler
import gc
import posix  # gevent and eventlet replace the functions of `os`.
import sys

import rankwatch_collectives
import rankwatch_threads

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    import signal
    from types import FrameType
    from typing import List, Optional
else:
    import _signal as signal  # `signal` itself imports enum, which takes milliseconds

# These two are the same in backends/agent/probes.py.
_SIGNAL_OFFSET = 8  # from SIGRTMIN
_FINISHED = "The program has ended, and Python is exiting.\n"
_MAX_FRAMES = 200
_MAX_THREADS = 100
_TRIES = 3
_CAN_YIELD = 0x20 | 0x80 | 0x200  # the flags of a generator, a coroutine and an asynchronous generator
# These end their workers in good order, so that no FIFO is left behind.
_FORKS_WORKERS = ("/utils/data/dataloader.py", "/concurrent/futures/process.py")


class _Probe:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._pid = posix.getpid()
        self._main_thread = _thread.get_ident()
        # The pid alone is not unique: it stays the same after an exec, and repeats across containers.
        self._name = f"{folder}/{self._pid}-{posix.urandom(4).hex()}"
        self._is_stopping = False
        self._running = _thread.allocate_lock()
        posix.mkfifo(self._name + ".fifo", 0o600)
        self._fifo = posix.open(self._name + ".fifo", posix.O_RDWR)
        self._inode = posix.fstat(self._fifo)[1:3]

    def start(self) -> None:
        self._running.acquire()
        rankwatch_threads.start(self._serve)
        atexit.register(self._stop)
        number = signal.SIGRTMIN + _SIGNAL_OFFSET
        dump = posix.open(self._name + ".main.txt", posix.O_WRONLY | posix.O_CREAT | posix.O_APPEND, 0o600)
        # faulthandler puts the earlier action back as Python ends. A late signal must not be fatal then.
        signal.signal(number, signal.SIG_IGN)
        # Reading other threads' frames from a signal handler can crash the process.
        faulthandler.register(number, dump, all_threads=False)

    def serve_in_worker(self) -> None:
        """A child of multiprocessing runs no exit handlers, and Python is not taken apart in it."""
        sys.modules["multiprocessing.util"].Finalize(None, self._remove_files, exitpriority=-100)
        self._running.acquire()
        rankwatch_threads.start(self._serve)

    def _remove_files(self) -> None:
        for suffix in (".fifo", ".main.txt", ".txt"):
            try:
                posix.unlink(self._name + suffix)
            except OSError:
                continue  # The last is there only if somebody has asked.

    def _has_fifo(self) -> bool:
        """A job may close descriptors that are not its own, and get their numbers for other files."""
        try:
            return posix.fstat(self._fifo)[1:3] == self._inode
        except OSError:
            return False

    def _serve(self) -> None:
        try:
            answers = 0
            while self._has_fifo() and posix.read(self._fifo, 4096) and not self._is_stopping:
                answers += 1
                self._write(f"Answer {answers}\n{self._describe()}")
        except BaseException:
            return  # An error of ours must not reach the job's log.
        finally:
            self._running.release()

    def _describe(self) -> str:
        # A collection inside _current_frames() can deadlock Python 3.11, and would run the job's finalizers here.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            own, frames = _whole_stack(self._main_thread), sys._current_frames()
            threads = [ident for ident in frames if ident not in (self._main_thread, _thread.get_ident())]
            others = [line for ident in threads[:_MAX_THREADS] for line in _thread_lines(ident, _stack(frames[ident]))]
            main = _thread_lines(self._main_thread, own, with_loops=True)
            exchange = rankwatch_collectives.exchange_in(own)
            del own, frames
        finally:
            if was_collecting:
                gc.enable()
        return (
            "".join(others + main)
            + rankwatch_collectives.describe(exchange)
            + (_FINISHED if _has_program_ended() else "")
        )

    def _write(self, text: str) -> None:
        try:
            file = posix.open(self._name + ".new.txt", posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600)
            try:
                data = text.encode("utf-8", "replace")
                is_whole = posix.write(file, data) == len(data)
            finally:
                posix.close(file)
            if is_whole:
                posix.rename(self._name + ".new.txt", self._name + ".txt")
        except OSError:
            return  # The disk may have room again at the next request.

    def _stop(self) -> None:
        """The last exit handler to run. A thread that wakes while Python is taken apart can crash it."""
        is_called_by_job = sys._getframe().f_back is not None
        if posix.getpid() != self._pid or is_called_by_job:
            return
        self._is_stopping = True
        try:
            if self._has_fifo():
                posix.write(self._fifo, b".")
                if self._running.acquire(timeout=1):
                    posix.close(self._fifo)
            # The open folder tells the agent that the program has ended, should a destructor now hang.
            posix.open(self._folder, posix.O_RDONLY)
        except OSError:
            return
        self._remove_files()


def _stack(frame: "Optional[FrameType]") -> "List[FrameType]":
    """The innermost first."""
    frames: List[FrameType] = []
    while frame is not None and len(frames) < _MAX_FRAMES:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _whole_stack(thread: int) -> "List[FrameType]":
    """The thread may get the GIL back while we read, and a generator that yields then forgets its caller."""
    for _ in range(_TRIES):
        frames = _stack(sys._current_frames().get(thread))
        if not (frames and frames[-1].f_code.co_flags & _CAN_YIELD):
            break
    return frames


def _thread_lines(ident: int, frames: "List[FrameType]", with_loops: bool = False) -> "List[str]":
    """In faulthandler's format."""
    lines = [f"Thread 0x{ident:016x} (most recent call first):\n"]
    for frame in frames:
        code = frame.f_code
        lines.append(f'  File "{code.co_filename}", line {frame.f_lineno or "???"} in {code.co_name}\n')
        if with_loops:
            lines += ["    in the loop of lines %d-%d\n" % loop for loop in rankwatch_collectives.loops_around(frame)]
    return lines


def _has_program_ended() -> bool:
    """`threading` notes the end before Python waits for threads and runs exit handlers."""
    threading = sys.modules.get("threading")
    main_thread = getattr(threading, "_main_thread", None)
    return bool(getattr(threading, "_SHUTTING_DOWN", False) or getattr(main_thread, "_is_stopped", False))


class _WorkerProbes:
    """Gives each forked loader worker a probe of its own. Any other child is left as the job made it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def after_fork(self) -> None:
        frame = sys._getframe().f_back
        while frame and not frame.f_code.co_filename.endswith(_FORKS_WORKERS):
            frame = frame.f_back
        if frame and "multiprocessing.util" in sys.modules:
            # multiprocessing has yet to forget the parent's finalizers, and would forget ours with them.
            sys.modules["multiprocessing.util"].register_after_fork(self, _WorkerProbes._start)

    def _start(self) -> None:
        _Probe(self._folder).serve_in_worker()  # multiprocessing keeps an error here from the job.


def install(folder: str) -> None:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()  # Without one, frames change while they are read.
    if has_gil and hasattr(signal, "SIGRTMIN"):
        _Probe(folder).start()
        if hasattr(posix, "register_at_fork"):
            posix.register_at_fork(after_in_child=_WorkerProbes(folder).after_fork)
        rankwatch_collectives.turn_recorder_on()
