"""Bringing a snapshot to this machine. It appears whole and checked, or not at all."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.snapshots.companions import inside
from rankwatch.snapshots.listing import Listing
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.snapshots.source import SnapshotSource
from rankwatch.text import size


class Fetch(NamedTuple):
    host: Host
    folder: Path
    sources: dict[str, dict[str, int]]  # the snapshot and its companions, each with the sizes of its files

    @property
    def targets(self) -> list[Path]:
        """The snapshot's comes first."""
        return [self.folder / base_name(path) for path in self.sources]

    @property
    def size(self) -> int:
        return sum(sum(sizes.values()) for sizes in self.sources.values())

    def question(self) -> str | None:
        """To be answered with yes before `fetch`, if there is one."""
        in_the_way = [str(target) for target in self.targets if os.path.lexists(target)]
        return f"Replace {', '.join(in_the_way)}?" if in_the_way else None


async def plan_fetch(shelf: SnapshotSource, listing: Listing, snapshot: Snapshot, folder: str) -> Fetch:
    if snapshot.state != "ok":
        why = snapshot.note or "its folder is not at hand"
        raise RankwatchError(f"{snapshot.path} is {snapshot.state}: {why}. Only a whole snapshot can be fetched.")
    host, target = listing.place_of(snapshot).host, Path(os.path.expanduser(folder)).absolute()
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Name a folder to fetch into.")
    ((own, *others),) = await shelf.files_of(listing, [snapshot])
    if host.is_local and Path(own["entry"]).is_relative_to(target.resolve() / base_name(snapshot.path)):
        raise InputError(f"{snapshot.path} is already in {target}. Name another folder to fetch into.")
    paths = [own["path"], *(file["path"] for file in others if file["state"] == "ok")]
    return Fetch(host, target, {path: await shelf.fleet.call(host, "files.walk", path=path) for path in paths})


async def fetch(fleet: Fleet, plan: Fetch, progress: Callable[[int], None] = lambda _: None) -> None:
    """`progress` is given the bytes so far."""
    try:
        plan.folder.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(plan.folder).free) < plan.size:
            raise RankwatchError(f"{plan.folder} has {size(free)} free, and {size(plan.size)} is needed. Make room.")
        with tempfile.TemporaryDirectory(prefix=".rankwatch-partial-", dir=plan.folder) as draft:
            await _copy(fleet, plan, Path(draft, "new"), progress)
            Path(draft, "old").mkdir()
            for target in reversed(plan.targets):  # The snapshot comes last, when what it needs is there.
                _replace(target, Path(draft, "new", target.name), Path(draft, "old", target.name))
    except OSError as error:
        raise RankwatchError(f"Cannot write in {plan.folder}: {error.strerror}. Choose another folder.") from None


def _replace(target: Path, new: Path, old: Path) -> None:
    if os.path.lexists(target) and (target.is_dir() or new.is_dir()):
        target.rename(old)
    try:
        new.replace(target)
    except OSError:
        if os.path.lexists(old):
            old.rename(target)
        raise


async def _copy(fleet: Fleet, plan: Fetch, draft: Path, progress: Callable[[int], None]) -> None:
    done = 0
    for path, sizes in plan.sources.items():
        for name in sizes:
            copy = draft / base_name(path) / name
            if os.path.isabs(name) or ".." in copy.relative_to(draft).parts:
                raise RankwatchError(f"{plan.host.label} listed {name}, which is outside {path}. It is not fetched.")
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                async for piece in fleet.read(plan.host, inside(path, name)):
                    await asyncio.to_thread(file.write, piece)
                    done += len(piece)
                    progress(done)
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
        if await fleet.call(plan.host, "files.walk", path=path) != sizes:
            raise RankwatchError(f"{path} changed while it was being copied. Try again.")
