"""Runs at the start of every Python that a job starts, so it imports next to nothing and never fails."""

import os
import sys

STACKS_SIGNAL_OFFSET = 7  # from SIGRTMIN


def _offer_stacks(folder: str) -> None:
    """Dump every thread's stack into FOLDER/PID.txt on a signal."""
    import atexit
    import faulthandler

    signal = __import__("_signal")  # `signal` itself imports enum, which takes milliseconds
    if not hasattr(signal, "SIGRTMIN"):
        return
    number = signal.SIGRTMIN + STACKS_SIGNAL_OFFSET
    pid = os.getpid()
    os.makedirs(folder, 0o700, exist_ok=True)
    path = os.path.join(os.path.abspath(folder), f"{pid}.txt")
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def remove_if_empty() -> None:
        try:
            if os.getpid() == pid and not os.path.getsize(path):
                os.unlink(path)
        except OSError:
            return

    atexit.register(remove_if_empty)
    # faulthandler puts the earlier action back as Python ends. A late signal must not be fatal then.
    signal.signal(number, signal.SIG_IGN)
    faulthandler.register(number, file, all_threads=True)


def _run_users_sitecustomize() -> None:
    """Import the module that this one hides. It then stands in sys.modules in our place."""
    here = os.path.dirname(os.path.abspath(__file__))
    ours = [(index, entry) for index, entry in enumerate(sys.path) if os.path.abspath(entry) == here]
    if not ours:
        return
    for index, _ in reversed(ours):
        del sys.path[index]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        for index, entry in ours:
            sys.path.insert(index, entry)


def _start() -> None:
    try:
        if os.environ.get("RANKWATCH_STACKS"):
            _offer_stacks(os.environ["RANKWATCH_STACKS"])
    except Exception:
        pass  # The job matters more than its stacks. The agent sees that the signal is not caught.
    try:
        if os.environ.get("RANKWATCH_TRACE_HOOKS") == "1" and os.environ.get("RANKWATCH_TRACE_DIR"):
            __import__("rankwatch_imports").install()
    except Exception as error:
        sys.stderr.write(f"rankwatch: not tracing: {error!r}\n")
    _run_users_sitecustomize()


if __name__ == "sitecustomize":
    _start()
