"""Finding out whether the next attempt could start, while the last one still runs.

Each host is prepared as for a launch, under a throwaway name and token, and then cleared again. No rank starts.
The rendezvous port and the GPUs are left out, since the live attempt holds them.
"""

import contextlib
import os
import tempfile
from collections.abc import Sequence

from rankwatch import settings
from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.link import NodeError
from rankwatch.backends.packing import pack_files
from rankwatch.backends.protocol.ending import Ending
from rankwatch.backends.protocol.facts import Mark
from rankwatch.backends.protocol.files import Files, FileState
from rankwatch.backends.protocol.part import Part
from rankwatch.backends.protocol.starting import Checks, Starting
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import environment
from rankwatch.execution.launch.commands import Commands
from rankwatch.execution.launch.launcher import prepare
from rankwatch.hosts.host import Host
from rankwatch.job.plan import make_plan
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun

_ROOM_HERE, _ROOM_PER_PROCESS, _ROOM_ON_HOST = 256 << 10, 2 << 10, 64 << 10
_SHOWN_ERRORS = 8


def check_room(run: StoredRun) -> None:
    """Writes for real, since free space says nothing of quotas or a read-only disk."""
    try:
        with tempfile.TemporaryFile(dir=run.folder) as file:
            file.write(os.urandom(_ROOM_HERE + _ROOM_PER_PROCESS * len(run.attempt().plan.processes)))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise RankwatchError(f"{settings.home()} cannot store another attempt: {error.strerror}. Make room.") from None


async def check_reachable(attempt: Attempt, fleet: Fleet, hosts: Sequence[Host]) -> None:
    """Every host answers. One that may still hold processes of the attempt is also the same machine as then."""
    assumed, is_gone = attempt.assumed_gone(), attempt.is_confirmed_gone()

    async def reach(index: int) -> None:
        await fleet.link(hosts[index])
        if not is_gone and hosts[index] == attempt.plan.hosts[index] and hosts[index].label not in assumed:
            await Ending(fleet, hosts[index]).reach(attempt.part(index))

    _raise_errors(await for_all(range(len(hosts)), reach), "Try again when all its hosts are back.")


async def check_hosts(run: StoredRun, fleet: Fleet, hosts: Sequence[Host]) -> None:
    """Room, the working folder, --setup, --conda, the program and its script."""
    job, old = run.job, run.attempt()
    commands = Commands(job, run.record.launch, make_plan(job, run.record.launch, hosts, old.plan.gpus or None))
    places = zip(old.plan.hosts, old.places, strict=False)
    worked_in = {host.label: place.cwd for host, place in places}
    is_in_copy = bool(job.sync) and not (job.cwd or "").startswith(("/", "~"))
    is_our_folder = is_in_copy or (job.own_folder and not job.cwd)
    files = pack_files(environment.our_files(job) | {"room": b" " * _ROOM_ON_HOST})

    async def check(index: int) -> None:
        host, token = hosts[index], os.urandom(16).hex()
        folders = environment.folders(job)
        if is_our_folder:
            if host.label not in worked_in:
                return  # A spare gets its folder only at the launch.
            folders = [worked_in[host.label]]
        root = str(settings.home() / "node") if host.is_local else None
        part = Part(root, f"{run.id}-check-{token[:8]}", 0, index, token)
        try:
            place = await prepare(fleet, host, job, part, folders, files, Checks(commands.programs(index)))
        finally:
            with contextlib.suppress(RankwatchError):
                await Starting(fleet, host).abandon(part)
                if job.setup:  # It may have left something running.
                    await Ending(fleet, host).kill(part, Mark.CLEANUP, grace=1)
                await Files(fleet, host).forget(root, part.run, work=True)
        if script := commands.script(index):
            (report,) = await Files(fleet, host).inspect([script], cwd=place.cwd)
            if report.state == FileState.MISSING:
                raise NodeError(host, f"no such script: {report.path}.")

    advice = f"Put that right. If the live attempt itself is in the way, `rankwatch kill {run.id}` first."
    _raise_errors(await for_all(range(len(hosts)), check), advice)


def _raise_errors(replies: Sequence[object], advice: str) -> None:
    if errors := [str(reply) for reply in replies if isinstance(reply, RankwatchError)]:
        raise RankwatchError("\n".join([*errors[:_SHOWN_ERRORS], advice]))
