"""What a background controller does."""

import time

from rankwatch.store.run import find_run
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.handle import RunHandle

_AWAIT_LOST_HOST_S = 24 * 3600


async def supervise(run_id: str, lock: int) -> None:
    run = find_run(run_id)
    held = run.lock("background")
    held.descriptor = lock

    def is_over(view: RunStatus) -> bool:
        has_given_up = time.time() - (view.ended or view.created) > _AWAIT_LOST_HOST_S
        return view.finished and view.caught_up and (run.is_closed() or has_given_up)

    def is_relieved(handle: RunHandle) -> bool:
        return handle.view.is_locked_out and handle.controller is not None and run.lock("relief").is_held()

    while True:
        async with RunHandle(run) as handle:
            view = await handle.next_view()
            while not (is_over(view) or is_relieved(handle)):
                view = await handle.next_view()
        held.release()
        # Someone who restarted the run just now has seen the lock held, and counts on us.
        is_restarted = run.lock("launch").is_held() or len(run.attempts()) > view.attempt
        if not (is_restarted and held.take()):
            return
