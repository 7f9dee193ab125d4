"""From claims and folders to snapshots, each with all its files and its state."""

import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct, field

from rankwatch.backends.protocol.snapshot_files import Folder
from rankwatch.snapshots import companions
from rankwatch.snapshots.candidate import Candidate, Facts
from rankwatch.snapshots.claims import Claim, in_their_folders
from rankwatch.snapshots.companions import ResumeTable
from rankwatch.snapshots.disks import Disks
from rankwatch.snapshots.gathering import folder_of, gather, snapshot_folders
from rankwatch.snapshots.grouping import Group, group
from rankwatch.snapshots.model import Doubt, Origin, Role, Snapshot, SnapshotFile, SnapshotSet, SnapshotState
from rankwatch.snapshots.names import Names
from rankwatch.snapshots.wholeness import Contents, Likeness
from rankwatch.structs import replace

_SETTLE_S = 2  # A folder, or a file of a format that we cannot check, may be between two writes.


class Savers(Struct, frozen=True):
    """The processes of one attempt."""

    hosts: tuple[str, ...] = ()
    workers: int = 0
    has_succeeded: bool = False


class Search(Struct, frozen=True):
    claims: Sequence[Claim]  # in the order of saving
    value_of_claim: Callable[[Claim, str], float | None]  # is also given the snapshot's name, without a rank
    value_of_name: Callable[[str], float | None]
    folder: str | None = None
    is_live: bool = False
    resume: ResumeTable = field(default_factory=ResumeTable)
    savers: Mapping[int, Savers] = {}  # by attempt
    since: float | None = None  # Files older than this are not the run's.
    copied: Mapping[str, float] = {}  # the times of the copies that restarts made, by path


class Finding(Struct, frozen=True):
    sets: list[SnapshotSet]
    """The claimed ones first, in the order of saving."""
    folder: Mapping[str, Folder]
    """The given one, on each host that answered."""
    now: float
    """Ages are as of this time."""

    @property
    def folder_problem(self) -> str | None:
        """Why no host can list the given folder. Hosts may share it, or only one may have it."""
        problems = [found.problem for found in self.folder.values()]
        return problems[0] if problems and all(problems) else None


async def find(disks: Disks, search: Search) -> Finding:
    folder = search.folder and next(iter(disks.places.values())).relative(search.folder)
    given = await snapshot_folders(disks, folder, has_restarts=bool(search.savers)) if folder else {}
    relative = [replace(claim, path=disks.places[claim.host].relative(claim.path)) for claim in search.claims]
    claims = in_their_folders(relative, given)
    folders = given | await disks.look([asked for asked in dict.fromkeys(map(folder_of, claims)) if asked not in given])
    gathered = gather(claims, folders, given)
    entries = list(gathered.entries.values())
    writers = ((entry.key, claim.mention.rank) for entry in entries for claim in entry.claims)
    names = Names((entry.key for entry in entries), writers)
    groups = group(entries, names)
    for one in groups:
        globs = companions.patterns(one.first.key, one.name.step, search.resume)
        found = dict.fromkeys(entry for pattern in globs for entry in gathered.matching(pattern))
        one.members = [member for member in one.members if member[0] not in found or member[0] is one.first]
        one.members += [(entry, Role.COMPANION) for entry in found if entry is not one.first]
    wanted = defaultdict[str, dict[str, None]](dict)
    for entry, _ in (member for one in groups for member in one.members):
        for label, path in entry.paths.items():
            wanted[label][path] = None
    described = await disks.describe({label: list(paths) for label, paths in wanted.items()}, list(given))
    facts = Facts(disks, described, names, search.since, search.copied)
    candidates = [Candidate(one, facts) for one in sorted(groups, key=_order_of_saving(claims))]
    now = time.time()
    lacks = _lacks(candidates, search)
    sets = [_judged(one, lacks.get(one), search, disks, now) for one in candidates if one.is_worth_listing]
    return Finding(sets, given[folder] if folder else {}, now)


def _order_of_saving(claims: Sequence[Claim]) -> Callable[[Group], tuple[bool, int, float]]:
    places = {id(claim.mention): place for place, claim in enumerate(claims)}

    def order(one: Group) -> tuple[bool, int, float]:
        if not one.first.claims:
            return True, 0, float("inf") if one.name.step is None else one.name.step
        last = one.first.claims[-1]
        return False, last.attempt or 0, places[id(last.mention)]

    return order


def _savers_of(one: Candidate, search: Search) -> Savers:
    """Of one that nobody claims, the latest."""
    return search.savers.get(one.attempt or len(search.savers), Savers())


def _lacks(candidates: Sequence[Candidate], search: Search) -> dict[Candidate, str | None]:
    there = [one for one in candidates if one.is_there]
    with_models = {(one.name.folder, one.name.owner) for one in candidates if not one.name.is_side}
    alike = defaultdict[object, dict[Candidate, Contents]](dict)
    for one in sorted(there, key=lambda one: (one.name.count[0] or 0, one.name.step or 0)):
        savers = _savers_of(one, search)
        lacks_model = (
            one.name.is_side and one.name.step is not None and (one.name.folder, one.name.owner) in with_models
        )
        expected = 0 if savers.has_succeeded or one.was_saved_again else savers.workers
        kind = (one.name.folder, one.name.shape, one.group.has_other_name, one.is_older, savers.workers)
        alike[kind][one] = one.contents(lacks_model, expected)
    lacks: dict[Candidate, str | None] = {}
    for members in alike.values():
        likeness = Likeness(list(members.values()))
        lacks |= {one: one.mixture() or likeness.lack_of(contents) for one, contents in members.items()}
    return lacks


def _judged(one: Candidate, lack: str | None, search: Search, disks: Disks, now: float) -> SnapshotSet:
    claim, savers = one.claim, _savers_of(one, search)
    age_s = None if one.written is None else max(0.0, now - one.written)
    may_grow = search.is_live and age_s is not None and age_s < _SETTLE_S and not one.is_known_finished
    is_being_written = one.is_open or may_grow
    writers = {claim.host for claim in one.claims}
    lost = next((label for label in disks.lost if label in writers or label in savers.hosts), None)
    state, note = SnapshotState.OK, None
    if not one.is_there and (not claim or claim.host in disks.lost):
        state, note = SnapshotState.UNCHECKED, f"{claim.host if claim else lost} cannot be asked"
    elif not one.is_there:
        teller = "the job saved it" if claim and claim.save else "the log names it"
        state, note = SnapshotState.MISSING, one.fault() or f"{teller}, but it is not there"
    elif is_being_written or one.fault():
        state, note = SnapshotState.PARTIAL, "it is still being written" if is_being_written else one.fault()
    elif lost and (lack or 0 < one.count_shards() < savers.workers):
        state, note = SnapshotState.UNCHECKED, f"{lost} cannot be asked, and may hold a part of it"
    elif lack:
        state, note = SnapshotState.PARTIAL, lack
    files = tuple(
        SnapshotFile(part.host or None, part.found.path_of(file), file.size)
        for part in one.parts
        for file in part.found.files
    )
    host, path = one.shown()
    doubt = Doubt.OTHER_NAME if one.group.has_other_name else None
    snapshot = Snapshot(
        step=one.step,
        path=path,
        state=state,
        value=None if doubt else _value(one, search),
        size=sum(file.bytes for file in files) if one.is_there else None,
        age_s=age_s,
        host=host or None,
        note=note or (doubt.sentence if doubt else None),
        source=claim.origin if claim else Origin.FOLDER,
        doubt=doubt,
        files=files,
    )
    return SnapshotSet(
        snapshot,
        tuple(one.parts),
        attempt=one.attempt,
        log=claim.log if claim else None,
        is_numbered=one.name.step is not None,
        is_being_written=is_being_written,
        was_whole=not one.is_there and bool(claim and claim.save and claim.save.ended),
        is_as_saved=one.is_as_saved(),
        shard_pattern=_shard_pattern(path, one, Names([path]) if one.first_inner else one.facts.names),
        trainer=claim.save.begun.trainer if claim and claim.save and claim.save.begun.resumable else None,
        moment=one.moment,
    )


def _value(one: Candidate, search: Search) -> float | None:
    if not one.claim:
        return search.value_of_name(one.name.plain)
    return next(
        (value for claim in one.tellers if (value := search.value_of_claim(claim, one.name.plain)) is not None), None
    )


def _shard_pattern(path: str, one: Candidate, names: Names) -> str | None:
    key = posixpath.join(one.group.first.key, one.first_inner).rstrip("/")
    if not (span := names.rank_at(path if one.first_inner else key)):
        return None
    start, end = (at + (0 if one.first_inner else len(path) - len(key)) for at in span)
    before, after = (re.sub("[{}]", r"\g<0>\g<0>", text) for text in (path[:start], path[end:]))
    return f"{before}{{:0{end - start}d}}{after}"
