"""Bringing a snapshot to this machine. All its files appear, whole and checked, or none does."""

import asyncio
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.files import Files
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.snapshots.disks import Disks, Place
from rankwatch.snapshots.listing import Listing
from rankwatch.snapshots.model import Part, Role, Snapshot, SnapshotState
from rankwatch.text import size


class _Copy(Struct, frozen=True):
    host: Host
    path: str
    size: int
    target: PurePosixPath  # from the folder that is fetched into


class Fetch(Struct, frozen=True):
    folder: Path
    copies: list[_Copy]
    parts: list[Part]
    places: dict[str, Place]

    @property
    def targets(self) -> list[Path]:
        """What appears in the folder. The snapshot's own name comes first."""
        return [self.folder / name for name in dict.fromkeys(copy.target.parts[0] for copy in self.copies)]

    @property
    def size(self) -> int:
        return sum(copy.size for copy in self.copies)

    @property
    def hosts(self) -> str:
        return fold(dict.fromkeys(copy.host.label for copy in self.copies))

    def question(self) -> str | None:
        """To be answered with yes before `fetch`, if there is one."""
        in_the_way = [str(target) for target in self.targets if os.path.lexists(target)]
        return f"Replace {', '.join(in_the_way)}?" if in_the_way else None


async def plan_fetch(fleet: Fleet, listing: Listing, snapshot: Snapshot, folder: str) -> Fetch:
    if snapshot.state != SnapshotState.OK:
        why = snapshot.note or "its folder is not at hand"
        raise RankwatchError(f"{snapshot.path} is {snapshot.state}: {why}. Only a complete snapshot can be fetched.")
    target = Path(os.path.expanduser(folder)).absolute()
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Name a folder to fetch into.")
    parts = [part for part in listing.set_of(snapshot).parts if part.role != Role.COMPANION or _is_sound(part)]
    parts.sort(key=lambda part: part.found.path != snapshot.path)
    plan = Fetch(target, await _copies(fleet, listing, parts), parts, listing.places)
    replaced = [target.resolve() / path.name for path in plan.targets]
    for part in (part for part in parts if listing.places[part.host].host.is_local):
        if any(
            Path(place or "").is_relative_to(path)
            for place in (part.found.place, *part.found.targets)
            for path in replaced
        ):
            raise InputError(f"{snapshot.path} is already in {target}. Name another folder to fetch into.")
    return plan


def _is_sound(part: Part) -> bool:
    return not part.found.fault and not any(file.fault for file in part.found.files)


async def _copies(fleet: Fleet, listing: Listing, parts: list[Part]) -> list[_Copy]:
    """Where hosts hold different files of one name, each is some rank's own, and goes in a folder for its host."""
    main = [part for part in parts if part.role == Role.MAIN]
    top = PurePosixPath(posixpath.commonpath([posixpath.dirname(part.key) for part in main]))
    copies: dict[PurePosixPath, _Copy] = {}
    for part in parts:
        host, key = listing.places[part.host].host, PurePosixPath(part.key)
        name = key.relative_to(top) if key.is_relative_to(top) else PurePosixPath(key.name)
        for file in part.found.files:
            if posixpath.isabs(file.name) or ".." in (name / file.name).parts:
                raise RankwatchError(f"{host.label} listed {file.name}, which is outside {part.found.path}.")
            copy = _Copy(host, part.found.path_of(file), file.size, name / file.name)
            if copy.target in copies:
                if await _are_equal(fleet, copy, copies[copy.target]):
                    continue
                own_folder = f"{PurePosixPath(main[0].key).name}.{host.label.replace('/', '_')}"
                copy = _Copy(host, copy.path, copy.size, own_folder / copy.target)
            copies[copy.target] = copy
    return list(copies.values())


async def _are_equal(fleet: Fleet, one: _Copy, other: _Copy) -> bool:
    if one.size != other.size:
        return False
    return len({await Files(fleet, copy.host, None).checksum(copy.path) for copy in (one, other)}) == 1


async def fetch(fleet: Fleet, plan: Fetch, progress: Callable[[int], None] = lambda _: None) -> None:
    """`progress` is given the bytes so far."""
    try:
        plan.folder.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(plan.folder).free) < plan.size:
            raise RankwatchError(f"{plan.folder} has {size(free)} free, and {size(plan.size)} is needed. Make room.")
        with tempfile.TemporaryDirectory(prefix=".rankwatch-partial-", dir=plan.folder) as draft:
            await _copy(fleet, plan, Path(draft, "new"), progress)
            await _check_unchanged(fleet, plan)
            Path(draft, "old").mkdir()
            _put_in_place(plan.targets, Path(draft))
    except OSError as error:
        raise RankwatchError(f"Cannot write in {plan.folder}: {error.strerror}. Choose another folder.") from None


def _put_in_place(targets: list[Path], draft: Path) -> None:
    """If one cannot be, the earlier files are put back: half of each set would be worth nothing."""
    moves: list[tuple[Path, Path]] = []
    try:
        for target in reversed(targets):  # The snapshot's own name comes last, when what it needs is there.
            if os.path.lexists(target):
                moves.append((target, target.rename(draft / "old" / target.name)))
            moves.append((draft / "new" / target.name, (draft / "new" / target.name).replace(target)))
    except OSError:
        for was, now in reversed(moves):
            now.rename(was)
        raise


async def _copy(fleet: Fleet, plan: Fetch, draft: Path, progress: Callable[[int], None]) -> None:
    done = 0
    for copy in plan.copies:
        (draft / copy.target).parent.mkdir(parents=True, exist_ok=True)
        with (draft / copy.target).open("wb") as file:
            async for piece in fleet.read(copy.host, copy.path):
                await asyncio.to_thread(file.write, piece)
                done += len(piece)
                progress(done)
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())


async def _check_unchanged(fleet: Fleet, plan: Fetch) -> None:
    wanted: dict[str, list[str]] = {}
    for part in plan.parts:
        wanted.setdefault(part.host, []).append(part.found.path)
    described = await Disks(fleet, plan.places).describe(wanted)
    for part in plan.parts:
        if (now := described.get((part.host, part.found.path))) is None or now.files != part.found.files:
            raise RankwatchError(f"{part.found.path} changed while it was being copied. Try again.")
