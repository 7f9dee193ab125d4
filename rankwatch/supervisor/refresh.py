"""One look at a run, for commands that print and leave."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import Prompter
from rankwatch.errors import RankwatchError
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.status import FRESH_S, RunStatus, final_view
from rankwatch.supervisor.handle import Power, RunHandle
from rankwatch.waiting import within

_LOOK_S, _BRIEF_S = 12, 4


async def refresh(
    run: StoredRun,
    fleet: Fleet | None = None,
    prompter: Prompter | None = None,
    patience_s: float = 30,
    logs_only: bool = False,
    showing: Callable[[RunStatus], bool] = lambda _: True,
) -> RunStatus:
    """The run as it is now, with its logs so far in the store. After `patience_s`, the best view there is.

    With `logs_only`, the view may lack its figures and its verdict. `showing` waits for what the caller has just
    done: a new view may still rest on what a host said a moment before.
    """
    if view := final_view(run):
        return view
    asked = time.time()
    async with RunHandle(run, Power.TIDY, fleet, prompter) as handle:

        def is_current(view: RunStatus) -> bool:
            is_fetched = handle.controller and not handle.is_fetching and view.state == "running" and not view.reason
            return view.at >= asked and showing(view) and bool(view.caught_up or (logs_only and is_fetched))

        def is_deserted(view: RunStatus) -> bool:
            return not handle.controller and time.time() - max(asked - FRESH_S / 2, view.at) > FRESH_S

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                await handle.until(lambda view: is_current(view) or is_deserted(view))
        if handle.controller or (handle.view.at >= asked and not handle.view.is_locked_out):
            return handle.view
    # Another's controller does nothing, as after Ctrl-Z, or cannot log in. We may still be able to ask the hosts.
    async with RunHandle(run, Power.LOOK, fleet, prompter) as handle:
        with contextlib.suppress(TimeoutError):
            await within(handle.until(lambda view: view.caught_up), _LOOK_S)
        return handle.view


async def refresh_unsupervised(views: list[RunStatus]) -> list[RunStatus]:
    """The same runs, with a brief look at those that nobody reports on."""

    async def look(view: RunStatus) -> RunStatus:
        with contextlib.suppress(RankwatchError):
            if not (view.finished or view.supervised):
                return await refresh(find_run(view.id), patience_s=_BRIEF_S)
        return view

    return await asyncio.gather(*map(look, views))
