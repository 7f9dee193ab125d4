"""A run's supervisor from start to end: in a process of its own, or inside the supervisor of its workflow."""

import asyncio
import contextlib
import os
import signal
import socket
import time
from collections.abc import AsyncIterator
from functools import partial

from rankwatch.backends.fleet import Fleet
from rankwatch.execution.connect import fleet_of
from rankwatch.job.job import in_batch_script
from rankwatch.locks import Lock
from rankwatch.store.revival import set_revivable
from rankwatch.store.run import StoredRun, SupervisorProcess, find_run
from rankwatch.store.status import RunStatus
from rankwatch.supervisor import requests  # noqa: F401  (A request is known once its class is defined.)
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.process import Clients, Inheritance
from rankwatch.supervisor.queues.slurm import is_inside
from rankwatch.supervisor.watchdog import watchdog

_AWAIT_LOST_HOST_S = 24 * 3600
_STAND_BY_S = 0.5


async def supervise(run_id: str, inherited: Inheritance) -> None:
    run = find_run(run_id)
    lock = run.lock("background")
    lock.descriptor = inherited.lock
    set_revivable(run.id, run.job.has_policy)
    if is_inside(run) or (in_batch_script(os.environ) and run.job.slurm_job == os.environ.get("SLURM_JOB_ID")):
        # Slurm ends a job with TERM to all its processes. The ranks then have KillWait to save, and we stay with them.
        signal.signal(signal.SIGTERM, lambda *_: None)
    if is_inside(run):
        await _see_allocation_through(run)
        return
    async with watchdog(lock, "run", run.id):
        await _see_through(run, lock, inherited)


async def _see_allocation_through(run: StoredRun) -> None:
    """The batch script is its watchdog. Its clients are on other machines, and follow the status that it publishes."""
    _sign(run)
    async with fleet_of(run) as fleet, Supervisor(run, fleet) as supervisor:
        await supervisor.until(supervisor.queue.must_make_way)


async def _stand_by(run: StoredRun, lock: Lock) -> bool:
    """Wait while a supervisor inside an allocation has the run. Returns whether we have it again."""
    standby = run.lock("standby")
    if not standby.take():
        return False
    while run.has_nodes() or lock.is_held():
        await asyncio.sleep(_STAND_BY_S)
    standby.release()
    return run.exists() and lock.take()  # Even an ended run may have notices that its nodes could not send.


async def _see_through(run: StoredRun, lock: Lock, inherited: Inheritance) -> None:
    clients, first = Clients(), inherited.client

    def may_leave(supervisor: Supervisor, status: RunStatus) -> bool:
        if supervisor.queue.must_make_way(status):
            return True
        if status.locked_out and run.lock("relief").is_held():  # A client that may get in will start another.
            return True
        has_given_up = time.time() - (status.ended or status.created) > _AWAIT_LOST_HOST_S
        return status.is_final and not (clients or supervisor.notifier.is_busy) and (run.is_closed() or has_given_up)

    while True:
        async with (
            fleet_of(run, clients if inherited.asks else None) as fleet,
            _serving(run, fleet, lock, clients, first) as supervisor,
        ):
            status = await supervisor.until(partial(may_leave, supervisor))
            await supervisor.queue.close()
        set_revivable(run.id, run.job.has_policy and not status.is_final)
        lock.release()
        # Someone who restarted the run just now has seen the lock held, and counts on us.
        is_restarted = run.lock("launch").is_held() or len(run.attempts()) > status.attempt
        if not (await _stand_by(run, lock) if run.has_nodes() else is_restarted and lock.take()):
            return
        first = None
        set_revivable(run.id, run.job.has_policy)


@contextlib.asynccontextmanager
async def supervising(run: StoredRun, fleet: Fleet) -> AsyncIterator[Supervisor]:
    """Supervise a run from this process, over these links. If it has a supervisor already, follow that one."""
    lock, present = run.lock("background"), run.lock("supervisor")
    try:
        present.take()
        async with _serving(run, fleet, lock, Clients()) if lock.take() else Supervisor(run, fleet) as supervisor:
            yield supervisor
    finally:
        lock.release()
        present.release()


@contextlib.asynccontextmanager
async def _serving(
    run: StoredRun, fleet: Fleet, lock: Lock, clients: Clients, first: int | None = None
) -> AsyncIterator[Supervisor]:
    _sign(run)
    async with Supervisor(run, fleet) as supervisor, clients.served(lock, supervisor, first):
        yield supervisor


def _sign(run: StoredRun) -> None:
    with contextlib.suppress(OSError):
        run.write("supervisor", SupervisorProcess(socket.gethostname(), os.getpid()), durable=False)
