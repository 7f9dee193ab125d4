"""Deciding which files and folders make up one snapshot."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.protocol.snapshot_files import Pointer
from rankwatch.metrics.snapshot_names import is_companion_name
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.model import Origin, Role
from rankwatch.snapshots.names import Name, Names, holds_state, may_be_snapshot


class Entry(Struct, eq=False):
    """A file or a folder, under the key that it has on every host."""

    key: str
    is_dir: bool = False
    is_listed: bool = False  # It lies in a folder that was given as holding snapshots.
    paths: dict[str, str] = {}  # by host; of those that share a disk, one
    claims: list[Claim] = []  # oldest first
    pointer: Pointer | None = None  # that lies beside it

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)


class Group(Struct, eq=False):
    name: Name  # of the first member
    members: list[tuple[Entry, Role]]
    has_other_name: bool = False  # than the snapshots that the run is known to have saved

    @property
    def first(self) -> Entry:
        return self.members[0][0]


def group(entries: Sequence[Entry], names: Names) -> list[Group]:
    """Files are one snapshot if they have one folder and one step, and either were saved together or are named alike.

    Files of one step that are named otherwise may be another run's, or another fold's of this one.
    """
    alike = defaultdict[object, list[Entry]](list)
    for entry in entries:
        if entry.claims or may_be_snapshot(entry.name, entry.is_dir) or holds_state(entry.name):
            name = names.of(entry.key)
            alike[name.folder, name.count, name.owner, entry.is_dir].append(entry)
    together = defaultdict[object, list[Entry]](list)
    for key, members in alike.items():
        for some in _apart(members, names):
            first = min(some, key=lambda entry: _precedence(entry, names))
            name, moment = names.of(first.key), first.claims[-1].moment if first.claims else None
            is_joined = moment and name.step is not None
            together[(name.folder, name.count, name.standing, moment) if is_joined else (key, first)].extend(some)
    groups = [found for members in together.values() if (found := _with_roles(members, names))]
    ours = {_naming(one.name) for one in groups if one.first.claims and one.name.step is not None}
    for one in groups:
        one.has_other_name = bool(ours) and not one.first.claims and _naming(one.name) not in ours
    return groups


def _naming(name: Name) -> tuple[str, ...]:
    """Lightning gives each start of a job a version of its own."""
    return name.pattern, *re.findall(r"version_\d+", name.folder)


def _apart(members: list[Entry], names: Names) -> list[list[Entry]]:
    """Two models of one step, such as model_10.pt and ckpt_10.pt, are two snapshots unless they were saved together."""
    models = defaultdict[str, list[Entry]](list)
    for entry in sorted(members, key=lambda entry: _precedence(entry, names)):
        name = names.of(entry.key)
        models[next(iter(models)) if name.is_side and models else name.pattern].append(entry)
    return list(models.values())


def _precedence(entry: Entry, names: Names) -> tuple[bool, bool, bool, bool, int]:
    name, is_logged = names.of(entry.key), any(claim.origin == Origin.LOG for claim in entry.claims)
    return is_companion_name(entry.name), name.is_side, not is_logged, not entry.claims, name.rank or 0


def _with_roles(members: list[Entry], names: Names) -> Group | None:
    is_claimed = any(entry.claims for entry in members)
    members.sort(key=lambda entry: (not entry.claims, *_precedence(entry, names)))
    pattern = names.of(members[0].key).pattern
    main = [entry for entry in members if names.of(entry.key).pattern == pattern]
    main.sort(key=lambda entry: names.of(entry.key).rank or 0)
    first = main[0]
    is_wanted = is_claimed or (first.is_listed and may_be_snapshot(first.name, first.is_dir))
    if is_companion_name(first.name) or not is_wanted:
        return None
    extras = [(entry, Role.EXTRA) for entry in members if names.of(entry.key).pattern != pattern]
    return Group(names.of(first.key), [*((entry, Role.MAIN) for entry in main), *extras])
