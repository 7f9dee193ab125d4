"""Deleting all but the best snapshots: first a plan to show, then exactly that plan.

A file is deleted only if the probe or the log proves that this run wrote it, and nothing that stays needs it.
"""

import posixpath
from collections.abc import Iterable, Sequence

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.files import Files
from rankwatch.backends.protocol.snapshot_files import FoundFile, SnapshotFiles
from rankwatch.errors import RankwatchError
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.snapshots import ranking
from rankwatch.snapshots.disks import Disks, Place
from rankwatch.snapshots.listing import Listing, holds, picked
from rankwatch.snapshots.model import Origin, Part, Role, Snapshot, SnapshotSet, SnapshotState
from rankwatch.snapshots.names import may_be_snapshot
from rankwatch.store.run import StoredRun
from rankwatch.text import plural, size

_NO_PROOF = "nothing proves that this run wrote it"


class Doomed(Struct, frozen=True):
    snapshot: Snapshot
    parts: tuple[Part, ...]  # Of each, the proven files go.

    @property
    def size(self) -> int:
        return sum(file.size for part in self.parts for file in _going(part))

    @property
    def paths(self) -> list[tuple[str, str]]:
        """Hosts and paths. A folder that goes whole stands for its files."""
        return [(part.host, path) for part in self.parts for path in _paths_going(part)]


class Kept(Struct, frozen=True):
    host: str | None
    path: str
    reason: str


class Pruning(Struct, frozen=True):
    doomed: list[Doomed]
    kept: list[Kept]
    places: dict[str, Place]

    def question(self) -> str:
        return f"Delete {_amount(self.doomed)}?"

    def lines(self) -> list[str]:
        going = [(host, path, "") for one in self.doomed for host, path in one.paths]
        staying = [(kept.host or "", kept.path, f"  ({kept.reason})") for kept in self.kept]
        return [*_by_folder("These go", going), *_by_folder("These stay", staying)]


class Pruned(Struct, frozen=True):
    gone: list[Doomed]
    problems: list[str]

    @property
    def deleted(self) -> list[str]:
        return [path for one in self.gone for _, path in one.paths]

    def summary(self) -> str:
        return f"Deleted {_amount(self.gone)}." if self.gone else "Nothing was deleted."


def _amount(doomed: Sequence[Doomed]) -> str:
    return f"{plural(len(doomed), 'snapshot')} ({size(sum(one.size for one in doomed))})"


def _by_folder(heading: str, entries: list[tuple[str, str, str]]) -> list[str]:
    folders: dict[str, list[str]] = {}
    for host, path, note in entries:
        folder, name = posixpath.split(path)
        folders.setdefault(f"{host}:{folder}" if host else folder or ".", []).append(f"  {name}{note}")
    return [line for folder, names in folders.items() for line in (f"{heading}, in {folder}:", *names)]


def _going(part: Part) -> list[FoundFile]:
    """What a linked folder holds is never deleted."""
    proven = set(part.proven)
    return [file for file in part.found.files if file.name in proven and not file.is_behind_link]


def _unproven(part: Part) -> list[FoundFile]:
    proven = set(part.proven)
    return [file for file in part.found.files if file.name not in proven and not file.is_behind_link]


def _paths_going(part: Part) -> list[str]:
    return [part.found.path_of(file) for file in _going(part)] if _unproven(part) else [part.found.path]


def plan_pruning(run: StoredRun | None, listing: Listing, count: int) -> Pruning:
    """Keep the best `count`, the newest and the picked, and whatever is in use, in doubt or without proof."""
    if count and not ranking.best(listing.snapshots, listing.by):
        raise RankwatchError(f"No complete snapshot has a {listing.by}, so none is the best. Rank by another series.")
    there = [one for one in listing.sets if one.snapshot.state != SnapshotState.MISSING]
    there.sort(key=lambda one: (one.snapshot.step is None, one.snapshot.step or 0))
    keeper = _Keeper(run, listing, count)
    reasons = {id(one): reason for one in there if (reason := keeper.reason_to_keep(one))}
    # One that stays for the sake of another may need a third.
    while needed := _needed(there, reasons):
        reasons |= {id(one): "one that stays needs it" for one in needed}
    held = _Held(one for one in there if id(one) in reasons)
    doomed, kept = [], []
    for one in there:
        if id(one) in reasons:
            kept.append(Kept(one.snapshot.host, one.snapshot.path, reasons[id(one)]))
            continue
        own = [part for part in one.parts if not held.includes(part) and not _is_shared(part, one)]
        doomed.append(Doomed(one.snapshot, tuple(part for part in own if part.proven and not part.found.linked_by)))
        for part in own:
            if part.found.linked_by:
                kept.append(Kept(part.host or None, part.found.path, f"the link {part.found.linked_by} points to it"))
            else:
                kept += [Kept(part.host or None, part.found.path_of(file), _NO_PROOF) for file in _unproven(part)]
    return Pruning(doomed, kept, listing.places)


def _is_shared(part: Part, one: SnapshotSet) -> bool:
    """A companion without the step in its name, such as MXNet's symbol, serves every snapshot."""
    return part.role == Role.COMPANION and str(one.snapshot.step) not in base_name(part.key)


class _Held:
    """The places that some snapshots take up, or lead to through links."""

    def __init__(self, sets: Iterable[SnapshotSet]) -> None:
        found = [part.found for one in sets for part in one.parts]
        self._places = {place for one in found for place in (one.place, *one.targets) if place}
        self._above = {parent for place in self._places for parent in _parents(place)}

    def includes(self, part: Part) -> bool:
        place = part.found.place or part.found.path
        return place in self._places or place in self._above or not self._places.isdisjoint(_parents(place))


def _parents(path: str) -> list[str]:
    parent = posixpath.dirname(path)
    return [] if parent == path else [parent, *_parents(parent)]


def _needed(there: Sequence[SnapshotSet], reasons: dict[int, str]) -> list[SnapshotSet]:
    held = _Held(one for one in there if id(one) in reasons)
    others = (one for one in there if id(one) not in reasons)
    return [one for one in others if any(held.includes(part) for part in one.parts if part.role == Role.MAIN)]


class _Keeper:
    def __init__(self, run: StoredRun | None, listing: Listing, count: int) -> None:
        self._whole = listing.newest_first()
        ranked = ranking.rank((one.snapshot for one in self._whole), listing.by)
        # best.pt and its numbered twin are one model, and take one place.
        models = list(dict.fromkeys((one.step, one.value) for one in ranked if ranking.has_value(one)))[:count]
        self._places = {model: place for place, model in enumerate(models, 1)}
        # A solver state that was cut off makes a restart go one further back. So does a file of the final weights.
        numbered = [one for one in self._whole if one.is_numbered]
        richest = max(map(_count_companions, numbered[:2]), default=0)
        self._resumable = [one for one in numbered[:2] if _count_companions(one) == richest][:1]
        self._resumable += [one for one in numbered if one.trainer][:1]
        latest = run.latest() if run else None
        self._in_use = latest.record.resume.path if latest and latest.record.resume and not latest.end() else None
        self._picked = picked(run) if run else None
        # What only seems to lack a file is not deleted if it would be among the best.
        rivals = ranking.rank((one for one in listing.of_this_run if one.state != SnapshotState.MISSING), listing.by)
        self._rivals = [one for one in rivals if ranking.has_value(one)][:count]

    def reason_to_keep(self, one: SnapshotSet) -> str:
        snapshot = one.snapshot
        place = self._places.get((snapshot.step, snapshot.value)) if snapshot.state == SnapshotState.OK else None
        standing = ("best" if place == 1 else f"ranked {place}") if place and snapshot.is_ours else None
        return ", ".join(filter(None, [standing, self._use(one) or (None if standing else self._doubt(one))]))

    def _use(self, one: SnapshotSet) -> str | None:
        if holds(one, self._picked):
            return "picked"
        if self._whole and one is self._whole[0]:
            return "newest"
        if any(one is other for other in self._resumable):
            return "the newest to resume from"
        return "the run resumed from it" if holds(one, self._in_use) else None

    def _doubt(self, one: SnapshotSet) -> str | None:
        snapshot, main = one.snapshot, [part for part in one.parts if part.role == Role.MAIN]
        is_partial = snapshot.state == SnapshotState.PARTIAL
        is_latest = not self._whole or (snapshot.age_s or 0) <= (self._whole[0].snapshot.age_s or 0)
        if one.is_being_written or any(part.found.is_open for part in one.parts) or (is_partial and is_latest):
            return "it may still be being written"
        if snapshot.state == SnapshotState.UNCHECKED:
            return "it could not be checked"
        if snapshot.doubt:
            return snapshot.doubt.sentence
        if is_partial and snapshot in self._rivals:
            return "it is not complete, but would be among the best"
        if link := next((part.found.linked_by for part in main if part.found.linked_by), None):
            return f"the link {link} points to it"
        if not one.is_numbered:
            return "its name has no step"
        if any(part.found.is_dir and not may_be_snapshot(base_name(part.key), True) for part in main):
            return "the folder may hold more than a snapshot"
        if snapshot.source == Origin.FOLDER:
            return _NO_PROOF
        unproven = next((part for part in main if not part.proven), None)
        return f"nothing proves that this run wrote {base_name(unproven.key)}" if unproven else None


def _count_companions(one: SnapshotSet) -> int:
    companions = (part for part in one.parts if part.role == Role.COMPANION)
    return len({part.key for part in companions if not any(file.fault for file in part.found.files)})


async def prune(run: StoredRun | None, fleet: Fleet, plan: Pruning) -> Pruned:
    """Delete what was planned, unless it has been picked, linked to or written since."""
    gone, problems = [], []
    for one in plan.doomed:
        try:
            if run and picked(run) in (one.snapshot.path, *(part.found.path for part in one.parts)):
                raise RankwatchError("it has been picked")
            await _check_unchanged(Disks(fleet, plan.places), one.parts)
            for part in one.parts:
                await _delete(fleet, plan.places[part.host], part)
            gone.append(one)
        except RankwatchError as error:
            problems.append(f"{one.snapshot.path} was not deleted: {error}.")
    pruned = Pruned(gone, problems)
    if run and gone:
        run.write("pruned", [*(run.read("pruned", list[str]) or []), *(one.snapshot.path for one in gone)])
        run.note("prune", pruned.summary())
    return pruned


async def _check_unchanged(disks: Disks, parts: Sequence[Part]) -> None:
    """On every host, before anything is deleted on any."""
    described = await disks.describe(
        {part.host: [p.found.path for p in parts if p.host == part.host] for part in parts}
    )
    if disks.lost:
        raise next(iter(disks.lost.values()))
    for part in parts:
        now = described[part.host, part.found.path]
        if now.is_open:
            raise RankwatchError("it is being written")
        if now.linked_by:
            raise RankwatchError(f"the link {now.linked_by} now points to it")
        if now.place and now.files != part.found.files:
            raise RankwatchError("it has changed since it was listed")


async def _delete(fleet: Fleet, place: Place, part: Part) -> None:
    if _unproven(part):
        await SnapshotFiles(fleet, place.host, None).delete(part.found.path, [file.name for file in _going(part)])
    else:
        await Files(fleet, place.host, None).delete([part.found.path])
