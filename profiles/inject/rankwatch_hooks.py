"""What the frameworks' tracing hooks share: wrapping a call so that nothing of ours can break it."""

import functools
import os
import threading
from typing import TYPE_CHECKING, Any, Callable, Optional, Set

if TYPE_CHECKING:
    from . import rankwatch_trace as trace
else:
    import rankwatch_trace as trace

_untraced: Set[str] = set()


def stop_tracing(framework: str, error: Exception) -> None:
    if framework not in _untraced:
        _untraced.add(framework)
        trace.warn_once(
            f"the tracing hooks do not fit this use of {framework} ({error!r}). The job goes on without a trace; "
            "rankwatch_trace can time it by hand."
        )


class Hooks:
    """One framework's hooks. They time the main thread only, and leave a script that traces itself alone."""

    def __init__(self, framework: str) -> None:
        self.framework = framework
        self.recorder = trace.Recorder(os.environ.get("RANKWATCH_TRACE_DIR"))
        self._thread = threading.main_thread().ident

    def is_on(self) -> bool:
        return threading.get_ident() == self._thread and not trace.recorder.used and self.framework not in _untraced

    def guarded(self, step: Callable[..., Any], *args: Any) -> Any:
        """Run our own code. If it fails, tracing stops and the job goes on."""
        if not self.is_on():
            return None
        try:
            return step(*args)
        except Exception as error:
            if self.is_jobs_error(error):
                raise
            stop_tracing(self.framework, error)
            return None

    def is_jobs_error(self, error: Exception) -> bool:
        """Whether this is the job's own asynchronous failure, which surfaced while we waited for its work."""
        return False

    def wrap(
        self, call: Callable[..., Any], before: Callable[..., Any], after: Callable[[Any, Any], None]
    ) -> Callable[..., Any]:
        """`before(args, kwargs)` returns a token, or None to skip `after(token, result)`.

        If the call raises, the result is None.
        """

        @functools.wraps(call)
        def traced(*args: Any, **kwargs: Any) -> Any:
            token = self.guarded(before, args, kwargs)
            if token is None:
                return call(*args, **kwargs)
            result = None
            try:
                result = call(*args, **kwargs)
                return result
            finally:
                self.guarded(after, token, result)

        return traced

    def patch(self, owner: Any, name: str, before: Callable[..., Any], after: Callable[[Any, Any], None]) -> None:
        setattr(owner, name, self.wrap(getattr(owner, name), before, after))


def input_size(batch: Any, depth: int = 4) -> Optional[int]:
    """The number of values in a batch's first array: it grows with sequence length, whatever the layout."""
    if hasattr(batch, "shape"):
        size = 1
        for extent in batch.shape:
            size *= int(extent)
        return size
    parts = list(batch.values()) if hasattr(batch, "keys") and hasattr(batch, "values") else batch
    if depth and isinstance(parts, (list, tuple)):
        return next(filter(None, (input_size(part, depth - 1) for part in parts[:8])), None)
    return None
