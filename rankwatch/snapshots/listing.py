"""A run's snapshots, looked at on its hosts."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.hosts.host import Host
from rankwatch.metrics.index import formats_of, read_logs
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import Source, choose_by
from rankwatch.snapshots import claims, ownership, ranking
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.companions import ResumeTable
from rankwatch.snapshots.disks import Disks, Place
from rankwatch.snapshots.finding import Savers, Search, find
from rankwatch.snapshots.folder import snapshot_folder
from rankwatch.snapshots.model import USABLE, Doubt, Snapshot, SnapshotSet, SnapshotState
from rankwatch.snapshots.save_values import value_of_save
from rankwatch.snapshots.values import Values
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState

_MOST_PROBLEMS = 3


class Listing(Struct, frozen=True):
    by: str
    sets: list[SnapshotSet]
    """In the order of saving, as far as that is known."""
    remarks: list[str]
    places: dict[str, Place]
    """By the label in a part's `host`."""

    @property
    def snapshots(self) -> list[Snapshot]:
        return [one.snapshot for one in self.sets]

    @property
    def of_this_run(self) -> list[Snapshot]:
        return [snapshot for snapshot in self.snapshots if snapshot.is_ours]

    @property
    def doubted(self) -> list[Snapshot]:
        """Whole ones that may be this run's after all: a clock may be wrong, or a folder shared."""
        doubts = (Doubt.NAMED_BUT_OLDER, Doubt.SHARED_FOLDER)
        return [one for one in self.snapshots if one.state == SnapshotState.OK and one.doubt in doubts]

    def set_of(self, snapshot: Snapshot) -> SnapshotSet:
        for one in self.sets:
            if one.snapshot.path == snapshot.path and one.snapshot.host == snapshot.host:
                return one
        raise RankwatchError(f"{snapshot.path} is no longer listed. Look again.")

    def find(self, wanted: str, words: Sequence[str] = ()) -> Snapshot:
        """The last whole snapshot with this step, path or file name. `words` are what else might have been meant."""
        named = [one for one in self.sets if wanted in _names_of(one)]
        if not named:
            steps = list(
                dict.fromkeys(str(one.step) for one in ranking.in_order(self.snapshots) if one.step is not None)
            )
            there = f"The last steps with one are {', '.join(steps[-8:])}." if steps else "None was found with a step."
            what = f"at step {wanted}." if wanted.isdecimal() else f"{wanted!r}.{did_you_mean(wanted, list(words))}"
            raise InputError(f"There is no snapshot {what} {there}")

        def precedence(one: SnapshotSet) -> tuple[bool, bool, bool]:
            return one.snapshot.state != SnapshotState.OK, not one.snapshot.is_ours, not one.is_numbered

        return min(reversed(named), key=precedence).snapshot

    def newest_first(self) -> list[SnapshotSet]:
        """This run's whole snapshots. One that is called best may hold the weights alone, so it follows its twin."""
        whole = [one for one in reversed(self.sets) if one.snapshot.state == SnapshotState.OK and one.snapshot.is_ours]
        ages: dict[object, float] = {}
        for one in whole:
            ages[one.moment or id(one)] = min(one.snapshot.age_s or 0, ages.get(one.moment or id(one), float("inf")))

        def order(one: SnapshotSet) -> tuple[bool, float, bool, float]:
            is_best = "best" in base_name(one.snapshot.path).lower()
            return (
                one.snapshot.doubt == Doubt.OUT_OF_TURN,
                ages[one.moment or id(one)],
                is_best,
                one.snapshot.age_s or 0,
            )

        return sorted(whole, key=order)


def _names_of(one: SnapshotSet) -> list[str]:
    paths = [one.snapshot.path, *(part.found.path for part in one.parts)]
    return [str(one.snapshot.step), *paths, *map(base_name, paths)]


async def list_snapshots(
    run: StoredRun,
    fleet: Fleet,
    by: str | None = None,
    folder: str | None = None,
    logs: Sequence[Source] | None = None,
    spares: Sequence[Host] = (),
    formats: Formats | None = None,
) -> Listing:
    """`folder` replaces the run's own. `logs` are a MetricsIndex's sources; by default the logs are read anew.

    `spares` are asked too, since they may share a disk with a host that is lost.
    """
    attempts, formats = run.attempts(), formats or formats_of(run)
    # An index may not have seen the latest attempt yet, or the ranks that were found in it.
    if logs is None or len(logs) != sum(len(attempt.plan.workers) for attempt in attempts):
        only = None if by else frozenset[str]()  # A mistyped name is answered with the right ones.
        logs = await asyncio.to_thread(lambda: [log for one in attempts for log in read_logs(one, formats, only)])
    by, places = choose_by(logs, by), _places(attempts, spares)
    if not places:
        return Listing(by, [], [], {})
    values = Values(logs, by)

    def value_of(claim: Claim, name: str) -> float | None:
        if claim.save:
            return value_of_save(claim, name, run.attempt(claim.attempt), values, formats, by)
        return values.of_claim(claim, name)

    search = Search(
        await _claims(attempts, logs),
        value_of,
        values.of_name,
        folder=folder or snapshot_folder(run),
        is_live=not attempts[-1].end(),
        resume=ResumeTable.of(run.record.resume),
        savers={attempt.number: _savers(attempt) for attempt in attempts},
        since=run.record.created - ownership.SLACK_S,
        copied=run.read("copied", dict[str, float]) or {},
    )
    disks = Disks(fleet, places)
    finding = await find(disks, search)
    pruned = set(run.read("pruned", list[str]) or ())
    sets = await asyncio.to_thread(ownership.judged, run, finding.sets, finding.now)
    sets = [one for one in sets if one.snapshot.path not in pruned or one.snapshot.state == SnapshotState.OK]
    problems = [f"Snapshots were not looked for on {error}" for error in disks.lost.values()][:_MOST_PROBLEMS]
    # A job makes its folder when it first saves.
    if finding.folder_problem and (folder or not search.is_live or search.folder != run.job.snapshot_dir):
        problems.append(f"Cannot list the snapshot folder {search.folder}: {finding.folder_problem}.")
    return Listing(by, sets, [*problems, *ranking.remarks(logs, [one.snapshot for one in sets], by)], places)


def _places(attempts: Sequence[Attempt], spares: Sequence[Host]) -> dict[str, Place]:
    places = {
        host.label: Place(host, place.cwd)
        for attempt in attempts
        for host, place in zip(attempt.plan.hosts, attempt.places, strict=False)
    }
    for host in spares if places else ():
        places.setdefault(host.label, Place(host, next(iter(places.values())).cwd))
    return places


def _savers(attempt: Attempt) -> Savers:
    end = attempt.end()
    hosts = tuple(host.label for host in attempt.plan.hosts)
    return Savers(hosts, len(attempt.plan.workers), bool(end and end.state == RunState.SUCCEEDED))


async def _claims(attempts: Sequence[Attempt], logs: Sequence[Source]) -> list[Claim]:
    found, first = [], 0
    for attempt in attempts:
        for worker, log in zip(attempt.plan.workers, logs[first:], strict=False):
            found += claims.from_log(log, first + worker.rank, attempt.plan.hosts[worker.host].label, attempt.number)
        found += await asyncio.to_thread(claims.from_probes, attempt, first)
        first += len(attempt.plan.workers)
    return found


class _Pick(Struct, frozen=True):
    path: str | None = None
    step: int | None = None
    host: str | None = None


def picked(run: StoredRun) -> str | None:
    """The path of the snapshot that the user chose."""
    return (run.read("picked", _Pick) or _Pick()).path


def pick(run: StoredRun, snapshot: Snapshot | None) -> None:
    """Record the user's choice; None takes it back."""
    run.write("picked", _Pick(snapshot.path, snapshot.step, snapshot.host) if snapshot else _Pick())
    run.note("pick", f"Picked the snapshot {snapshot.path}." if snapshot else "The pick was taken back.")


def holds(one: SnapshotSet, path: str | None) -> bool:
    """Whether the path is the snapshot's, or that of a shard or a copy of it."""
    return path == one.snapshot.path or any(part.found.path == path for part in one.parts)


def chosen(run: StoredRun, listing: Listing) -> Snapshot | None:
    """What `--from best` and a later stage get: the picked snapshot, else the best."""
    if path := picked(run):
        found = next((one.snapshot for one in listing.sets if holds(one, path)), None)
        if not found or found.state not in USABLE:
            raise RankwatchError(f"The picked snapshot {path} is {found.state if found else 'missing'}. Pick another.")
        if found.doubt == Doubt.REWRITTEN:
            raise RankwatchError(f"The picked snapshot {path} is gone: {found.note}. Pick another.")
        return found
    return ranking.best(listing.snapshots, listing.by)
