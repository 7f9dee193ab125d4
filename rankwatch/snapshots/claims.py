"""Who says that they saved what: the probe's records, and the logs' lines."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from rankwatch.metrics.probe.saves import Save, read_saves
from rankwatch.metrics.snapshot_names import base_name, is_snapshot_name, numbers_in
from rankwatch.metrics.source import Mention, Source
from rankwatch.snapshots.model import Origin
from rankwatch.snapshots.names import is_step_folder
from rankwatch.store.attempt import Attempt
from rankwatch.structs import replace

_PRETRAINED = re.compile(r"(?:adapter_)?model(?:-\d+-of-\d+)?\.safetensors")
_DEEPEST = 3  # Megatron's files lie two folders down.


class Claim(Struct, frozen=True):
    path: str  # from the working folder, if it lies there
    host: str
    log: int  # an index into the logs
    mention: Mention
    attempt: int | None = None
    save: Save | None = None  # from the probe
    inner: str = ""  # Where `path` is a snapshot's folder: the file in it that was saved.
    is_renamed: bool = False  # It was saved as a draft, and `path` is what now has that draft's inode.

    @property
    def origin(self) -> Origin:
        return Origin.PROBE if self.save else Origin.LOG

    @property
    def moment(self) -> str | None:
        """The same for saves that no training lies between. A trainer's save is complete in itself."""
        if not self.save:
            return f"log {self.log} {self.mention.at_step} {self.mention.points_before}"
        begun = self.save.begun
        return None if begun.trainer else f"attempt {self.attempt} {begun.updates} {begun.step}"

    def covers(self, name: str) -> bool:
        """Whether it is about this file inside `path`."""
        return not self.inner or name == self.inner or name.startswith(self.inner + "/")


def from_log(log: Source, index: int, host: str, attempt: int | None = None) -> list[Claim]:
    return [Claim(mention.path.rstrip("/") or "/", host, index, mention, attempt) for mention in log.snapshots]


def from_probes(attempt: Attempt, first_log: int) -> list[Claim]:
    claims = []
    for worker in attempt.plan.workers:
        host = attempt.plan.hosts[worker.host].label
        for save in read_saves(attempt.probe_path(worker)):
            path, step = save.begun.path, save.begun.step
            shown = numbers_in(path).shown
            mention = Mention(path, step if shown is None else shown, worker.rank, step)
            claims.append(Claim(path, host, first_log + worker.rank, mention, attempt.number, save))
    return claims


def in_their_folders(claims: Sequence[Claim], given: Iterable[str] = ()) -> list[Claim]:
    """A file that was saved in a snapshot's folder becomes a claim on that folder. `given` folders hold snapshots.

    A folder that the log names, and in which snapshots were saved, is no snapshot itself.
    """
    given, named = set(given), {claim.path for claim in claims}
    parents = {posixpath.dirname(claim.path) for claim in claims if not claim.save or _is_numbered(claim.path)}
    holding = {path for path in parents if not is_snapshot_name(base_name(path), True)} | given | {""}

    def is_snapshot(folder: str, claim: Claim) -> bool:
        name, is_parent = base_name(folder), folder == posixpath.dirname(claim.path)
        if folder in given:
            return False
        if is_step_folder(name) or (is_snapshot_name(name, True) and folder in named):
            return True
        if _is_numbered(claim.path):
            return False
        is_in_given = posixpath.dirname(folder) in given
        if name.isdecimal():
            return is_in_given or name == str(claim.mention.step)
        if is_snapshot_name(name, True) and is_in_given:
            return True
        is_one_model = folder in named or bool(_PRETRAINED.fullmatch(base_name(claim.path)))
        return bool(claim.save) and is_parent and is_one_model and folder not in holding

    def lifted(claim: Claim) -> Claim:
        # The numbered files in a folder such as iter_3 are that round's snapshots, unless they bear its number.
        number, folder = numbers_in(claim.path).shown, claim.path
        for _ in range(_DEEPEST):
            if not (folder := posixpath.dirname(folder)):
                break
            if is_snapshot(folder, claim) and (folder in named or number in (None, numbers_in(folder).shown)):
                return replace(claim, path=folder, inner=posixpath.relpath(claim.path, folder))
        return claim

    return [lifted(claim) for claim in claims if claim.save or claim.path not in holding]


def _is_numbered(path: str) -> bool:
    return numbers_in(path).shown is not None
