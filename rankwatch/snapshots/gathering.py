"""Finding the entries that a run's claims and folders lead to, on every host."""

import fnmatch
import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from rankwatch.backends.protocol.snapshot_files import Folder
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.disks import Disks
from rankwatch.snapshots.grouping import Entry
from rankwatch.snapshots.names import is_temporary
from rankwatch.structs import replace

# Lightning saves in lightning_logs/version_N/checkpoints, with a new N each time that it starts.
_LIGHTNING = re.compile(r"lightning_logs|version_\d+")
_VERSION_FOLDER = re.compile(r"(.*?)/?version_\d+/checkpoints")
_DEEPEST = 3

Folders = Mapping[str, Mapping[str, Folder]]  # by the path that was asked for, and by host


class Gathered(Struct):
    entries: dict[str, Entry] = {}  # by key; the claimed first, in the order of saving
    _names: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by folder

    def entry(self, key: str) -> Entry:
        if key not in self.entries:
            self.entries[key] = Entry(key)
            self._names[posixpath.dirname(key)].append(posixpath.basename(key))
        return self.entries[key]

    def matching(self, pattern: str) -> list[Entry]:
        """The entries whose keys match a glob, in which only the last name has wildcards."""
        if not glob.has_magic(pattern):
            return [self.entries[pattern]] if pattern in self.entries else []
        folder, name = posixpath.split(pattern)
        folder = re.sub(r"\[(.)\]", r"\1", folder)
        return [self.entries[posixpath.join(folder, found)] for found in fnmatch.filter(self._names[folder], name)]


async def snapshot_folders(disks: Disks, given: str, has_restarts: bool) -> dict[str, Mapping[str, Folder]]:
    """The given folder, and those below it that Lightning makes. A restart saves beside the version that was given."""
    found: dict[str, Mapping[str, Folder]] = {}
    pending = [given]
    if has_restarts and (version := _VERSION_FOLDER.fullmatch(given)):
        pending.append(version[1] or ".")
    for _ in range(_DEEPEST + 1):
        seen = await disks.look([folder for folder in pending if folder not in found])
        found |= seen
        pending = sorted(
            {
                posixpath.normpath(posixpath.join(asked, entry.name))
                for asked, by_host in seen.items()
                for folder in _distinct(by_host).values()
                for entry in folder.entries
                if entry.is_dir and _leads_to_snapshots(posixpath.basename(asked), entry.name)
            }
        )
    return found


def _leads_to_snapshots(parent: str, name: str) -> bool:
    return bool(_LIGHTNING.fullmatch(name) or (name == "checkpoints" and _LIGHTNING.fullmatch(parent)))


def _distinct(by_host: Mapping[str, Folder]) -> dict[str, Folder]:
    """Of hosts that share a folder, the first."""
    firsts = {folder.identity: label for label, folder in reversed(list(by_host.items())) if folder.identity}
    return {label: folder for label, folder in by_host.items() if label in firsts.values()}


def folder_of(claim: Claim) -> str:
    return posixpath.dirname(claim.path) or "."


def gather(claims: Sequence[Claim], folders: Folders, given: Folders) -> Gathered:
    """`folders` has each claim's folder, and those that were `given` as holding snapshots."""
    gathered, index = Gathered(), _Index(folders, given)
    for claim in claims:
        if placed := index.place(claim):
            by_host = folders[folder_of(placed)]
            own = by_host.get(placed.host)
            name = posixpath.basename(placed.path)
            folder = own or next(iter(by_host.values()), None)
            entry = gathered.entry(_key(folder, name) if folder else placed.path)
            entry.claims.append(placed)
            # Its writer is asked even if its listing lacks the name, and in place of hosts that share its disk.
            if own and not any(by_host[label].identity == own.identity for label in entry.paths if label in by_host):
                entry.paths[placed.host] = _path(own, name)
    for asked, by_host in folders.items():
        for label, folder in _distinct(by_host).items():
            for name, is_dir, _ in folder.entries:
                entry = gathered.entry(_key(folder, name))
                entry.is_dir, entry.is_listed = is_dir, entry.is_listed or asked in given
                entry.pointer = entry.pointer or folder.pointer
                if not any(other in by_host and by_host[other].identity == folder.identity for other in entry.paths):
                    entry.paths.setdefault(label, _path(folder, name))
    return gathered


def _key(folder: Folder, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder.key, name))


def _path(folder: Folder, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder.path, name))


class _Index:
    """Finds a claimed file that is no longer where it was saved."""

    def __init__(self, folders: Folders, given: Folders) -> None:
        self._names = {asked: set[str]() for asked in folders}
        self._by_inode: dict[tuple[str, int], str] = {}
        for asked, by_host in folders.items():
            for folder in _distinct(by_host).values():
                self._names[asked].update(entry.name for entry in folder.entries)
                self._by_inode |= {(asked, entry.inode): entry.name for entry in folder.entries}
        self._given = next(iter(given), None)

    def place(self, claim: Claim) -> Claim | None:
        """None for a draft that has gone."""
        folder, name = folder_of(claim), posixpath.basename(claim.path)
        if claim.save and not claim.inner and is_temporary(name):
            inode = claim.save.ended.inode if claim.save.ended else None
            renamed = self._by_inode.get((folder, inode or 0))
            if not renamed or is_temporary(renamed):
                return None
            return replace(claim, path=posixpath.normpath(posixpath.join(folder, renamed)), is_renamed=True)
        # A log often gives a name without its folder, and a folder may have been moved.
        is_elsewhere = not self._names[folder] or (folder == "." and not claim.save and name not in self._names[folder])
        if is_elsewhere and self._given and name in self._names[self._given]:
            return replace(claim, path=posixpath.normpath(posixpath.join(self._given, name)))
        return claim
