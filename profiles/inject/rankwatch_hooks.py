"""What the frameworks' tracing hooks share: wrapping a call so that nothing of ours can break it."""

import functools
import threading
from typing import Callable, List, Optional, Set, TypeVar

import rankwatch_patching as patching
import rankwatch_trace as trace

Result = TypeVar("Result")
Token = TypeVar("Token")

_untraced: Set[str] = set()
_installed: "List[Hooks]" = []


def stop_tracing(framework: str, error: Exception) -> None:
    if framework not in _untraced:
        _untraced.add(framework)
        trace.warn_once(
            f"the tracing hooks do not fit this use of {framework} ({error!r}). The job goes on without a trace; "
            "rankwatch_trace can time it by hand."
        )


class Hooks:
    """One framework's hooks. They time the main thread only, and leave a script that traces itself alone."""

    def __init__(
        self, framework: str, folder: Optional[str] = None, numbering: Optional[Callable[[], int]] = None
    ) -> None:
        self.framework = framework
        self.recorder = trace.Recorder(folder, numbering)
        self.patches, self.is_installed = patching.Patches(), True
        _installed.append(self)
        self._thread = threading.main_thread().ident

    def is_on(self) -> bool:
        is_wanted = self.is_installed and not trace.recorder.used and self.framework not in _untraced
        return is_wanted and threading.get_ident() == self._thread

    def install_between_steps(self) -> None:
        """In a loop that is already running."""
        raise NotImplementedError

    def after_update(self, updater: object) -> None:
        """The probe calls this on hooks that were installed between steps."""

    def switch(self, phase: int) -> int:
        """Wait for the work that is queued, and go into a phase. Returns the one that was left."""
        raise NotImplementedError

    def leave(self, outer: int, result: object) -> None:
        self.switch(outer)

    def count_untimed_as(self, phase: int) -> None:
        self.switch(trace.UNTIMED)
        spent = self.recorder.spent
        spent[phase] += spent[trace.UNTIMED]
        spent[trace.UNTIMED] = 0.0

    def guarded(self, step: Callable[..., Result], *args: object) -> Optional[Result]:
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
        self,
        call: Callable[..., Result],
        before: Callable[..., Optional[Token]],
        after: Callable[[Token, object], None],
    ) -> Callable[..., Result]:
        """`before(args, kwargs)` returns a token, or None to skip `after(token, result)`.

        If the call raises, the result is None.
        """

        @functools.wraps(call)
        def traced(*args: object, **kwargs: object) -> Result:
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

    def patch(
        self, owner: object, name: str, before: Callable[..., Optional[Token]], after: Callable[[Token, object], None]
    ) -> None:
        self.patches.set(owner, name, self.wrap(getattr(owner, name), before, after))


def uninstall_all() -> None:
    while _installed:
        hooks = _installed.pop()
        hooks.patches.undo()
        hooks.is_installed = False
