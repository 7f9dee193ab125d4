"""Forgetting an ended run, here and on its hosts."""

import os
import shlex
import shutil

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.files import Files
from rankwatch.errors import RankwatchError
from rankwatch.hosts.write import to_spec
from rankwatch.store.abandoned import abandon
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus


async def remove_run(
    run: StoredRun, fleet: Fleet, status: RunStatus, force: bool = False, outputs: bool = False
) -> list[str]:
    """Returns remarks on what stays. `force` goes on without hosts that cannot be reached.

    `outputs` also deletes the run's own working folder, with whatever the job wrote there.
    """
    is_lost = status.state == RunState.UNKNOWN or status.finished
    if not (status.finished and not status.survivors and status.state != RunState.UNKNOWN) and not (force and is_lost):
        remedy = "Add --force to forget it here anyway" if is_lost else f"End it first with `rankwatch kill {run.id}`"
        raise RankwatchError(f"Run {run.id} is not seen to have ended: it is {status.state}. {remedy}.")
    unconfirmed = [attempt for attempt in run.attempts() if attempt.ready() and not attempt.is_confirmed_gone()]
    if unconfirmed and not force:
        left = [problem for attempt in unconfirmed if (cleanup := attempt.cleanup()) for problem in cleanup.problems()]
        heading = f"Run {run.id} is kept, since its processes are not seen to be gone."
        raise RankwatchError("\n".join([heading, *left[:8], "Try again, or add --force."]))
    parts = {host.label: (host, a.part(i)) for a in run.attempts() for i, host in enumerate(a.plan.hosts)}
    used = {host.label for attempt in run.attempts() if attempt.ready() for host in attempt.plan.hosts}

    async def forget(label: str) -> str | None:
        host, part = parts[label]
        return await Files(fleet, host, wait_s=120).forget(part.root, run.id, work=outputs)

    replies = dict(zip(parts, await for_all(parts, forget), strict=True))
    errors = [str(reply) for label, reply in replies.items() if isinstance(reply, RankwatchError) and label in used]
    if errors and not force:
        heading = f"Run {run.id} is kept, since its files are still on a host."
        raise RankwatchError("\n".join([heading, *errors[:8], "Try again, or add --force."]))
    if unconfirmed:
        abandon(run)
    # Renamed first, so that nobody sees half a run, and a supervisor writes nothing more into it.
    doomed = run.folder.with_name(f".removed-{run.id}")
    os.rename(run.folder, doomed)
    (doomed / "run.json").unlink()
    shutil.rmtree(doomed, ignore_errors=True)
    kept = {reply: label for label, reply in reversed(replies.items()) if isinstance(reply, str)}
    remarks = [f"The job's own files stay in {label}:{folder}." for folder, label in kept.items()]
    if unconfirmed:
        hosts = to_spec(list({host.label: host for attempt in unconfirmed for host in attempt.plan.hosts}.values()))
        remarks.append(f"Its processes may live on. `rankwatch stale -H {shlex.quote(hosts)}` finds them later.")
    return remarks + [f"Its logs stay on {error}" for error in errors]
