"""Runs at the start of every Python that a job starts, so it imports next to nothing and never fails."""

import os
import sys


def _offer_stacks(folder: str) -> None:
    os.makedirs(folder, 0o700, exist_ok=True)
    __import__("rankwatch_probe").install(os.path.abspath(folder))


def _run_users_sitecustomize() -> None:
    """Import the user's sitecustomize, which ours hides. It replaces ours in sys.modules."""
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
        pass  # The job matters more than its stacks.
    try:
        if os.environ.get("RANKWATCH_PROBE"):
            __import__("rankwatch_imports").install_probe_hooks()
            if os.environ.get("RANKWATCH_SHARDS"):
                __import__("rankwatch_shards").take_own(os.environ.get("RANK", ""))
    except Exception as error:
        sys.stderr.write(f"rankwatch: no probe: {error!r}\n")
    try:
        if os.environ.get("RANKWATCH_GIVEN"):
            __import__("rankwatch_imports").install_rank_hooks()
            __import__("rankwatch_rank").note_start()
    except Exception:
        pass  # The process then counts as a part of the worker that started it.
    try:
        if os.environ.get("RANKWATCH_TRACE_HOOKS") == "1" and os.environ.get("RANKWATCH_TRACE_DIR"):
            __import__("rankwatch_imports").install_trace_hooks()
    except Exception as error:
        sys.stderr.write(f"rankwatch: not tracing: {error!r}\n")
    _run_users_sitecustomize()


if __name__ == "sitecustomize":
    _start()
