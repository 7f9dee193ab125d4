"""The batch script of a run under `--slurm`. It holds the allocation for as long as a supervisor works inside it."""

import asyncio
import contextlib
import os
import signal
import sys

from rankwatch.errors import RankwatchError
from rankwatch.hosts.resolve import allocation
from rankwatch.store.queue import Allocation
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.state import RunState
from rankwatch.store.status import last_known
from rankwatch.supervisor.link import RunLink
from rankwatch.supervisor.process import start_unattended
from rankwatch.supervisor.requests import Signal

_POLL_S, _START_AGAIN_S = 0.1, 1


async def hold(run: StoredRun) -> int:
    """Returns the job's exit status."""
    loop, is_ending, passing = asyncio.get_running_loop(), asyncio.Event(), set[asyncio.Task[None]]()
    loop.add_signal_handler(signal.SIGTERM, is_ending.set)  # Were we to go at once, so would the ranks.
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        loop.add_signal_handler(number, lambda sent: passing.add(loop.create_task(_pass_on(run, sent))), number)
    while run.lock("launch").is_held():  # sbatch has only just answered.
        await asyncio.sleep(_POLL_S)
    job, supervisor, nodes = os.environ["SLURM_JOB_ID"], run.lock("background"), run.lock("allocation")
    if run.is_closed() or job != run.slurm_job():
        print(f"Run {run.id} no longer needs this job.")
        return 0
    with nodes.waited_for():
        while supervisor.is_held() or run.lock("controller").is_held():  # Whoever followed the queue makes way.
            if is_ending.is_set():
                return 1
            await asyncio.sleep(_POLL_S)
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        run.write("allocation", Allocation(job, restarts, allocation(os.environ), len(run.attempts()) + 1))
        print(f"Run {run.id} has its nodes. `rankwatch watch {run.id}` shows it.", flush=True)
        while True:
            start_unattended(supervisor, "run", run.id)
            await asyncio.sleep(_START_AGAIN_S)
            while supervisor.is_held():
                await asyncio.sleep(_POLL_S)
            if (status := last_known(run)).finished or is_ending.is_set():
                return int(status.state != RunState.SUCCEEDED)


async def _pass_on(run: StoredRun, number: signal.Signals) -> None:
    with contextlib.suppress(RankwatchError):
        async with RunLink(run) as link:
            await link.ask(Signal(number.name, run.attempt().plan.workers))


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(hold(find_run(sys.argv[1]))))
    except RankwatchError as error:
        sys.exit(str(error))
