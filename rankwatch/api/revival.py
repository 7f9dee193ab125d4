"""Giving runs their supervisors back, after a reboot. Every command imports this, so it imports little."""

import contextlib

from rankwatch.errors import RankwatchError
from rankwatch.store.revival import deserted_ids, set_revivable


def revive_runs() -> list[str]:
    """Start a supervisor for each run whose policy lacks one. Returns their ids."""
    revived = []
    for run_id in deserted_ids():
        from rankwatch.store.run import StoredRun, runs_folder
        from rankwatch.supervisor.process import start_unattended

        run = StoredRun(runs_folder() / run_id)
        with contextlib.suppress(RankwatchError, OSError):
            if not run.exists() or run.is_closed():
                set_revivable(run_id, False)
            elif not run.is_supervised():
                start_unattended(run.lock("background"), "run", run_id)
                revived.append(run_id)
    return revived


async def serve() -> None:
    """Answer a laptop that keeps its runs here. Its listings revive them, as a command here would."""
    from rankwatch.via import serving

    await serving.serve(revive_runs)
