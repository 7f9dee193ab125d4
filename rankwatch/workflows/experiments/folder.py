"""MODEL_DIR/GROUP/ID on the host. It holds all that resuming needs, so that works from another machine too."""

import json
import os
import posixpath
import re
from collections.abc import Mapping
from typing import Literal, Self

from msgspec import Struct

from rankwatch import files
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.experiment import ExperimentFiles, Places
from rankwatch.backends.protocol.files import Files, FileState
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.launch import environment
from rankwatch.hosts.host import Host
from rankwatch.profiles.recipe import Prepared
from rankwatch.snapshots.model import Snapshot
from rankwatch.store.attempt import Attempt
from rankwatch.typed_json import from_json, to_json
from rankwatch.workflows.experiments import names
from rankwatch.workflows.experiments.store import FORMAT, ExperimentPlan

_RECORD, _CONFIG = ".rankwatch.json", "config.txt"
_LOG = re.compile(r"optim([0-9]*)\.log")
_PIECE = 2 << 20


class FolderRecord(Struct):
    """config.txt is for people. This is exact."""

    parameters: dict[str, str] = {}
    stages: dict[str, Literal["started", "succeeded"]] = {}
    best: dict[str, str] = {}  # best_snapshot and best_loss
    picked: str | None = None
    format: int = FORMAT


def best_values(snapshot: Snapshot | None, by: str) -> dict[str, str]:
    if snapshot is None:
        return {}
    has_loss = "loss" in by and snapshot.value is not None
    return {"best_snapshot": snapshot.path} | ({"best_loss": repr(snapshot.value)} if has_loss else {})


class Folder:
    def __init__(self, fleet: Fleet, host: Host, plan: ExperimentPlan, places: Places) -> None:
        self.fleet, self.host, self.cwd, self._home = fleet, host, places.cwd, places.home
        self._model_dir = self.absolute(plan.model_dir)
        self._group, self._id = plan.group, plan.id
        self.path = posixpath.join(self._model_dir, plan.group, plan.id)
        self.snapshots = posixpath.join(self.path, "snapshots")

    @classmethod
    async def find(cls, fleet: Fleet, plan: ExperimentPlan) -> Self:
        host = plan.home.hosts[0]
        folders = [folder for folder in environment.folders(plan.home) if not names.used_in(folder)]
        return cls(fleet, host, plan, await ExperimentFiles(fleet, host).places(folders))

    def absolute(self, path: str) -> str:
        expanded = self._home + path[1:] if path.partition("/")[0] == "~" else path
        return posixpath.normpath(posixpath.join(self.cwd, expanded))

    def values(self, parameters: Mapping[str, str]) -> dict[str, str]:
        """What placeholders stand for, but for the best snapshot."""
        return self._settings(parameters) | {"experiment_dir": self.path, "snapshots_dir": self.snapshots}

    def _settings(self, parameters: Mapping[str, str]) -> dict[str, str]:
        return {names.GROUP: self._group, names.ID: self._id, names.MODEL_DIR: self._model_dir, **parameters}

    async def entries(self, host: Host | None = None) -> list[str]:
        listing = await Files(self.fleet, host or self.host).listing(self.path)
        return [entry.name for entry in listing.entries]

    async def _has(self, host: Host, path: str) -> bool:
        (report,) = await Files(self.fleet, host).inspect([path])
        return report.state != FileState.MISSING

    async def is_ours(self) -> bool:
        return _RECORD in await self.entries()

    async def check_free(self, prepared: Prepared, host: Host) -> None:
        """Raises InputError if the set-up would replace a file there."""
        if taken := sorted({_CONFIG, _RECORD, *prepared.files}.intersection(await self.entries(host))):
            raise InputError(
                f"{self.path} on {host.label} holds {taken[0]} already, which a new experiment would replace. "
                "Move it away, or choose another id."
            )

    async def logs(self) -> list[str]:
        """The training logs' paths, oldest first."""
        found = filter(None, map(_LOG.fullmatch, await self.entries()))
        ordered = sorted(found, key=lambda name: (not name[1], int(name[1] or 0)))
        return [posixpath.join(self.path, name[0]) for name in ordered]

    async def read(self, path: str, enough: int | None = None) -> bytes:
        """A relative path starts at the folder. It stops once it has `enough` bytes. Raises FileNotFoundError."""
        path = posixpath.join(self.path, path)
        if not await self._has(self.host, path):
            raise FileNotFoundError(2, os.strerror(2), f"{self.host.label}:{path}")
        pieces, size = [], 0
        async for piece in self.fleet.read(self.host, path):
            pieces.append(piece)
            if enough and (size := size + len(piece)) >= enough:
                break
        return b"".join(pieces)

    async def record(self) -> FolderRecord | None:
        """None where there is no experiment. A folder that something else made has only its config.txt."""
        entries = await self.entries()
        if _RECORD in entries:
            try:
                stored = json.loads(await self.read(_RECORD))
                if stored["format"] > FORMAT:
                    raise RankwatchError(f"{self.path} was made by a newer rankwatch. Upgrade rankwatch.")
                return from_json(stored, FolderRecord)
            except (ValueError, KeyError, TypeError):
                raise RankwatchError(f"{self.path}/{_RECORD} is damaged. Delete it to go by {_CONFIG}.") from None
        lines = files.decode_text(await self.read(_CONFIG)).splitlines() if _CONFIG in entries else []
        pairs = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
        known = {key: value for key, value in pairs.items() if key.isidentifier() and value not in ("", "None")}
        return FolderRecord({key: known[key] for key in known if key not in names.OURS}) if entries else None

    async def save(self, record: FolderRecord, host: Host | None = None) -> None:
        """Other hosts than the folder's own get only config.txt."""
        lines = (
            f"{key}: {_one_line(value)}\n" for key, value in self._settings(record.parameters | record.best).items()
        )
        written = {_CONFIG: os.fsencode("".join(lines))}
        if host is None:
            written = {_RECORD: json.dumps(to_json(record)).encode()} | written
        await self.put(Prepared(written), host)

    async def put(self, prepared: Prepared, host: Host | None = None) -> None:
        host = host or self.host
        await ExperimentFiles(self.fleet, host).make_folders([self.snapshots, *prepared.folders])
        for name, data in prepared.files.items():
            await self.fleet.write(host, posixpath.join(self.path, name), data)

    async def keep_log(self, attempt: Attempt) -> None:
        """Bring optim.log up to what rank 0 of this attempt has printed."""
        source = attempt.log_path(attempt.plan.workers[0])
        if not source.exists():
            return
        remote, owner = ExperimentFiles(self.fleet, self.host), attempt.record.token[:12]
        size = await remote.keep_log(self.path, owner)
        with source.open("rb") as log:
            while size is not None and (data := os.pread(log.fileno(), _PIECE, size)):
                size = await remote.keep_log(self.path, owner, size, data)

    async def bring(self, path: str, host: Host) -> None:
        """Copy a snapshot to a host that does not see the same file there."""
        ours, theirs = Files(self.fleet, self.host, wait_s=None), Files(self.fleet, host, wait_s=None)
        for name in await ours.walk(path):
            file = posixpath.join(path, name).rstrip("/")
            if await self._has(host, file):
                if (checksum := await theirs.checksum(file)) == await ours.checksum(file):
                    continue
                await ExperimentFiles(self.fleet, host).keep_copy(file, checksum[:12])  # It may be a rank's own file.
            await self.fleet.write(host, file, self.fleet.read(self.host, file))


def _one_line(value: str) -> str:
    return value if len(f"{value}.".splitlines()) == 1 else json.dumps(value)
