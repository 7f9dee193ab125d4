"""Calling the user back to the terminal when a run stalls, fails or finishes."""

import re
from collections.abc import Mapping

from rankwatch.api.results import RunState, RunStatus

_NEWS = {
    "stalled": "has stalled",
    "failed": "has failed",
    "retrying": "has failed, and is being restarted",
    "interrupted": "has been interrupted, and goes on",
    "timed-out": "has timed out",
    "succeeded": "has finished",
}


class Alerts:
    def __init__(self) -> None:
        self._states: dict[str, str] = {}
        self._restarts: dict[str, int] = {}  # by run: the latest attempt that its policy has restarted

    def news_in(self, status: RunStatus) -> str | None:
        """A sentence, once for each change. How a run was when first seen is no news."""
        state: str = status.state
        if state == RunState.UNKNOWN:
            return None
        # A restart may be over before anybody has seen that it was due.
        restarted = status.attempt if status.retry_due else status.attempt - 1 if status.is_automatic else 0
        known = self._restarts.get(status.id, restarted)
        self._restarts[status.id] = max(known, restarted)
        earlier, self._states[status.id] = self._states.get(status.id, state), state
        if restarted > known and (state == earlier or state not in _NEWS):
            state = "interrupted" if status.slurm_job else "retrying"
        elif state == earlier or state not in _NEWS:
            return None
        # Nothing that a job printed goes in, and of the name only what no terminal gives a meaning.
        return f"Run {re.sub(r'[^A-Za-z0-9._-]', '_', f'{status.name[:40]}')} {_NEWS[state]}"


def desktop_notice(sentence: str, environ: Mapping[str, str]) -> str:
    """The sequence that asks the terminal for one. Only one kind is sent, since some terminals know both."""
    if "VTE_VERSION" in environ or environ.get("TERM", "").startswith(("rxvt", "foot")):
        return f"\x1b]777;notify;rankwatch;{sentence}\x1b\\"
    return f"\x1b]9;rankwatch: {sentence}\x1b\\"
