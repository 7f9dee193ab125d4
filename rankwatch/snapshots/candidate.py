"""One group of entries, with what the hosts said of its files and what the claims prove of them."""

import posixpath
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from rankwatch.backends.protocol.snapshot_files import Found, FoundFile
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.disks import Disks
from rankwatch.snapshots.grouping import Entry, Group
from rankwatch.snapshots.model import Origin, Part, Role
from rankwatch.snapshots.names import Names, shard_of, without_step
from rankwatch.snapshots.wholeness import Contents

SAME_TIME_S = 0.001
_TICK_S = 0.01  # A file's time may be this much earlier than the clock that a process reads.


class Facts(Struct, frozen=True):
    disks: Disks
    described: Mapping[tuple[str, str], Found]  # by host and path
    names: Names
    since: float | None
    copied: Mapping[str, float]

    def found(self, entry: Entry) -> dict[str, Found]:
        """By host, where it is there."""
        asked = {label: self.described.get((label, path)) for label, path in entry.paths.items()}
        return {label: found for label, found in asked.items() if found and found.place}

    def is_older(self, label: str, mtime: float) -> bool:
        return self.since is not None and self.disks.our_time(label, mtime) < self.since

    def is_our_copy(self, found: Found, file: FoundFile) -> bool:
        return abs(self.copied.get(found.path_of(file), 0) - file.mtime) < SAME_TIME_S


def _is_stamped(claim: Claim, file: FoundFile) -> bool:
    """Whether the file is exactly as the probe saw it when this save ended."""
    ended = claim.save.ended if claim.save else None
    return bool(ended and ended.size == file.size and abs((ended.mtime or 0) - file.mtime) < SAME_TIME_S)


def _standing_claims(entry: Entry, found: Sequence[Found]) -> list[Claim]:
    """Without a save that was cut off before it touched the file, and one whose inode another file has taken."""
    files = [file for one in found for file in one.files]

    def stands(claim: Claim) -> bool:
        own = [file for file in files if claim.covers(file.name)]
        if claim.is_renamed and not entry.is_dir:
            return any(_is_stamped(claim, file) for file in own)
        if not claim.save or claim.save.ended or not own:
            return True
        earlier = [other for other in entry.claims if other.save and other.save.ended and other.log <= claim.log]
        is_touched = max(file.mtime for file in own) > claim.save.begun.at - _TICK_S
        return not earlier or (is_touched and not any(_is_stamped(other, file) for other in earlier for file in own))

    return list(filter(stands, entry.claims))


class Candidate:
    def __init__(self, group: Group, facts: Facts) -> None:
        self.group, self.facts, self.name = group, facts, group.name
        self._claims = {entry: _standing_claims(entry, list(facts.found(entry).values())) for entry, _ in group.members}
        own = [claim for entry, role in group.members if role == Role.MAIN for claim in self._claims[entry]]
        self.attempt = max((claim.attempt for claim in own if claim.attempt), default=None)
        self.claims = [claim for claim in own if claim.attempt == self.attempt]
        """Those of the last attempt that saved it."""

    @cached_property
    def tellers(self) -> list[Claim]:
        """The last claims of the first ranks, the probe's before the log's."""
        latest = {(claim.origin != Origin.PROBE, claim.log): claim for claim in self.claims}
        return [latest[key] for origin in (False, True) for key in sorted(k for k in latest if k[0] == origin)[:2]]

    @property
    def claim(self) -> Claim | None:
        return self.tellers[0] if self.tellers else None

    @property
    def step(self) -> int | None:
        """The number in its name; else how far its saver had come."""
        told = (claim.mention.step for claim in self.tellers if claim.mention.step is not None)
        return next(told, None) if self.name.step is None else self.name.step

    @property
    def moment(self) -> str | None:
        return self.claim.moment if self.claim else None

    @property
    def was_saved_again(self) -> bool:
        return len({claim.moment for claim in self.claims if self.claim and claim.origin == self.claim.origin}) > 1

    @cached_property
    def first_inner(self) -> str:
        """Where a log names a file in the snapshot's folder, and not the folder, that file is what a script loads."""
        logged = [claim for claim in self.claims if claim.origin == Origin.LOG]
        return logged[0].inner if logged and all(claim.inner for claim in logged) else ""

    @cached_property
    def _all_parts(self) -> list[tuple[Entry, Part]]:
        parts, seen = [], set[object]()
        for entry, role in self.group.members:
            for label, found in self.facts.found(entry).items():
                # Hosts that share a disk are not always seen to, while a folder on it changes.
                if (found.place, found.mtime, found.files) not in seen or found.is_open:
                    seen.add((found.place, found.mtime, found.files))
                    proven = tuple(
                        file.name for file in found.files if self._is_proven(entry, role, label, found, file)
                    )
                    parts.append(
                        (entry, Part(label, entry.key, role, self.facts.names.of(entry.key).rank, found, proven))
                    )
        return parts

    def _is_fresh(self, entry: Entry, label: str, file: FoundFile) -> bool:
        return not self.facts.is_older(label, file.mtime) or any(_is_stamped(c, file) for c in self._claims[entry])

    def _is_proven(self, entry: Entry, role: Role, label: str, found: Found, file: FoundFile) -> bool:
        if not self._is_fresh(entry, label, file):
            return False
        if self.facts.is_our_copy(found, file) and self._claims[entry]:
            return True
        if role == Role.COMPANION:
            return bool(self.claims) and self.name.step is not None
        claims = [claim for claim in self._claims[entry] if claim.covers(file.name)]
        if stamped := [claim for claim in claims if claim.save and claim.save.ended and claim.save.ended.mtime]:
            return any(_is_stamped(claim, file) for claim in stamped)
        return any(found.is_dir or claim.host == label or len(entry.paths) == 1 for claim in claims)

    @cached_property
    def is_older(self) -> bool:
        main = ((entry, part) for entry, part in self._all_parts if part.role == Role.MAIN)
        return not any(self._is_fresh(entry, part.host, file) for entry, part in main for file in part.found.files)

    def _own_files(self, entry: Entry, part: Part) -> list[FoundFile]:
        """What an earlier run left under the same name must not complete this run's snapshot."""
        return [file for file in part.found.files if self.is_older or self._is_fresh(entry, part.host, file)]

    @cached_property
    def _own_parts(self) -> list[tuple[Entry, Part]]:
        return [
            (entry, part)
            for entry, part in self._all_parts
            if self.is_older or part.role == Role.COMPANION or self._own_files(entry, part)
        ]

    @property
    def parts(self) -> list[Part]:
        return [part for _, part in self._own_parts] if self.is_there else []

    @property
    def _essential(self) -> list[Part]:
        return [part for _, part in self._own_parts if part.role != Role.COMPANION]

    @property
    def is_there(self) -> bool:
        return any(part.role == Role.MAIN for _, part in self._own_parts)

    @property
    def is_worth_listing(self) -> bool:
        is_unasked = any(label in self.facts.disks.lost for label in self.group.first.paths)
        return bool(self.claims) or (self.group.first.is_listed and (self.is_there or is_unasked))

    @property
    def is_open(self) -> bool:
        return any(part.found.is_open for part in self._essential)

    @property
    def is_known_finished(self) -> bool:
        if saves := self._last_saves():
            return all(claim.save and claim.save.ended for claim in saves)
        return all(not part.found.is_dir and part.found.files[0].is_checked for part in self._essential)

    @cached_property
    def written(self) -> float | None:
        """When it last changed, on this machine's clock."""
        times = (
            self.facts.disks.our_time(
                part.host, max((file.mtime for file in part.found.files), default=part.found.mtime)
            )
            for part in self._essential
        )
        return max(times) if self.is_there else None

    def shown(self) -> tuple[str, str]:
        """Its host and its path. Of a folder that lies on several hosts, the fullest that the job itself wrote."""
        main = [part for part in self.parts if part.role == Role.MAIN]
        if main:
            same = [part for part in main if part.key == main[0].key]
            part = min(same, key=lambda part: (self._count_copies(part), -len(part.found.files)))
            host, path = part.host, part.found.path
        else:
            host = self.claim.host if self.claim else next(iter(self.group.first.paths))
            path = self.group.first.paths.get(host) or self.facts.disks.places[host].resolve(self.group.first.key)
        return host, posixpath.join(path, self.first_inner).rstrip("/") or "/"

    def _count_copies(self, part: Part) -> int:
        return sum(self.facts.is_our_copy(part.found, file) for file in part.found.files)

    def fault(self) -> str | None:
        """What is wrong with a file that is there, or why none could be looked at."""
        if not self.is_there:
            asked = (self.facts.described.get(place) for place in self.group.first.paths.items())
            return next((found.fault for found in asked if found and found.fault), None)
        essential = self._essential
        for part in essential:
            if part.found.fault:
                return part.found.fault
            for file in (file for file in part.found.files if file.fault):
                name = file.name or (posixpath.basename(part.key) if len(essential) > 1 else "")
                return f"{name}: {file.fault}" if name else file.fault
        return None if any(file.size for part in essential for file in part.found.files) else "the folder holds no data"

    def _last_saves(self) -> list[Claim]:
        """Each rank's last save of each file."""
        claims = (claim for entry, _ in self.group.members for claim in self._claims[entry] if claim.save)
        return list({(c.log, c.path, c.inner): c for c in claims if c.attempt == self.attempt}.values())

    def mixture(self) -> str | None:
        """Shards of one name may be left from different saves."""
        shards = [self._claims[entry] for entry, role in self.group.members if role == Role.MAIN]
        last = [claims[-1] for claims in shards if claims]
        if len({claim.attempt for claim in last}) > 1:
            return "its shards were saved by different attempts"
        saves = [claim.save.begun for claim in self._last_saves() if claim.save and claim in self.claims]
        if len(shards) > 1 and self.name.step is None and len({begun.updates for begun in saves}) > 1:
            return "its shards were saved at different steps"
        return None

    def is_as_saved(self) -> bool | None:
        verdicts = []
        for entry, part in self._own_parts:
            for file in part.found.files:
                claims = [claim for claim in self._claims[entry] if claim.save and claim.inner == file.name]
                ended = claims[-1].save.ended if claims and claims[-1].save else None
                if ended and ended.mtime and not self.facts.is_our_copy(part.found, file):
                    verdicts.append(any(_is_stamped(claim, file) for claim in claims))
        return all(verdicts) if verdicts else None

    def count_shards(self) -> int:
        return len(set(self._files_and_shards[1].values()))

    @cached_property
    def _files_and_shards(self) -> tuple[dict[str, FoundFile], dict[str, int]]:
        files, shards = {}, {}
        for entry, part in self._own_parts:
            name = self.facts.names.of(entry.key)
            prefix = "" if part.role == Role.MAIN and name.rank is None else name.shape.replace("<>", str(name.rank))
            own = self._own_files(entry, part) if part.role != Role.COMPANION else []
            for file, general in zip(own, without_step([file.name for file in own], self.name.step), strict=True):
                key = "/".join(filter(None, [prefix, general])) or name.shape
                key += "" if name.rank is None or "<>" in name.shape else f" of rank {name.rank}"
                files[key] = file
                if (rank := shard_of(file.name) if name.rank is None else name.rank) is not None:
                    shards[key] = rank
        return files, shards

    def contents(self, lacks_model: bool, expected_shards: int) -> Contents:
        saves = [claim.save for claim in self._last_saves() if claim.save]
        is_unfinished = not all(save.ended for save in saves)
        return Contents(
            self.group.first.name,
            self.name.step,
            self._files_and_shards[0],
            is_dir=any(part.found.is_dir for part in self._essential if part.role == Role.MAIN),
            shards=self._files_and_shards[1],
            writers=frozenset(claim.mention.rank or 0 for claim in self._last_saves()),
            lacks_model=lacks_model,
            is_trainers=any(save.begun.trainer == "trainer" for save in saves),
            unfinished_since=min(save.begun.at for save in saves) - _TICK_S if is_unfinished else None,
            pointer=self.group.first.pointer,
            expected_shards=expected_shards,
        )
