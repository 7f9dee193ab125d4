"""The snapshots of logs that belong to no run, looked at on the hosts that hold the logs."""

import asyncio
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rankwatch.backends.agent import files, snapshot_files, wire
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.link import NodeError
from rankwatch.backends.transport import HostError
from rankwatch.errors import InputError
from rankwatch.external.following.sources import HostLog
from rankwatch.hosts.host import Host
from rankwatch.metrics.log_files import STANDARD_INPUT
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import choose_by, named_in
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.listing import Listing, Place, checked
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.snapshots.source import SnapshotSource

_LOST = "others of its folder were found, and it was not; give --dir to count it as missing"


class LogSnapshots(SnapshotSource):
    def __init__(
        self, fleet: Fleet, logs: Callable[[], Sequence[HostLog]], folder: str | None = None, is_live: bool = False
    ) -> None:
        """`is_live`: the job may be between two writes of a snapshot."""
        super().__init__(fleet)
        self._host_logs, self.folder, self._is_live = logs, folder, is_live
        self._found: dict[tuple[Host, str], str] = {}

    async def look(self, by: str | None = None) -> Listing:
        logs = self._host_logs()
        readers = [log.reader for log in logs]
        by = choose_by(readers, by)
        hosts = {_label(log.host): log.host for log in logs}
        listed = await self._listed(list(hosts.values())) if self.folder else []
        named = named_in(readers)
        joined = analysis.join(readers, by, listed)
        places: dict[str, str | None] = {}
        for index, log in enumerate(logs):
            places |= await self._locate(log, [path for path, entry in named.items() if entry.log == index])
        # Runs that share a log may each have a model-1.pt. In one folder there is only the last.
        owners = {place: path for path, place in places.items()}
        at_hand = {posixpath.dirname(path) for path, place in places.items() if place}
        snapshots, to_check = [], dict[str | None, list[int]]()
        for snapshot in joined:
            label = _label(logs[named[snapshot.path].log].host) if snapshot.path in named else snapshot.host
            if (place := places.get(snapshot.path, snapshot.path)) is None:
                note = _LOST if posixpath.dirname(snapshot.path) in at_hand else None
                snapshots.append(replace(snapshot, host=label, note=note))
            elif owners.get(place, snapshot.path) == snapshot.path:
                to_check.setdefault(label, []).append(len(snapshots))
                snapshots.append(replace(snapshot, host=label, path=place))
        for label, indexes in to_check.items():
            some = [snapshots[at] for at in indexes]
            for at, snapshot in zip(indexes, await self._check(hosts[label], some), strict=True):
                snapshots[at] = snapshot
        where = {label or "": Place(host, "") for label, host in hosts.items()}
        return Listing(by, snapshots, snapshots, analysis.remarks(readers, snapshots, by), where)

    async def _call(self, host: Host, function: Callable[..., Any], **arguments: Any) -> Any:
        """One of the agent's functions. This machine needs no agent for it."""
        try:
            if host.is_local:
                return await asyncio.to_thread(function, **arguments)
            op = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
            return await self.fleet.call(host, op, **arguments)
        except (wire.Refusal, NodeError) as error:
            raise InputError(str(error)) from None

    async def _listed(self, hosts: list[Host]) -> list[Snapshot]:
        """Each name once: hosts may share the folder, or only one may have it."""
        found: dict[str, Snapshot] = {}
        errors = []
        for host in hosts:
            try:
                for snapshot in analysis.in_listing(
                    *await self._call(host, snapshot_files.entries, folder=self.folder)
                ):
                    found.setdefault(base_name(snapshot.path), replace(snapshot, host=_label(host)))
            except (InputError, HostError) as error:
                errors.append(error)
        if errors and len(errors) == len(hosts):
            raise errors[0]
        return analysis.in_order(found.values())

    async def _locate(self, log: HostLog, paths: list[str]) -> dict[str, str | None]:
        starts = [*filter(None, [log.cwd]), *[posixpath.dirname(log.path)] * (log.path != STANDARD_INPUT)]
        starts += [""] * log.host.is_local
        try:
            places = paths and await self._call(
                log.host, snapshot_files.locate, paths=paths, starts=starts, folder=self.folder
            )
        except HostError:
            return dict.fromkeys(paths)
        found = {path: place or self._found.get((log.host, path)) for path, place in zip(paths, places, strict=True)}
        self._found |= {(log.host, path): place for path, place in found.items() if place}
        return found

    async def _check(self, host: Host, some: list[Snapshot]) -> list[Snapshot]:
        try:
            reports = await self._call(host, files.inspect, paths=[each.path for each in some])
        except HostError:
            return [replace(each, note=f"{host.label} cannot be asked") for each in some]
        return [checked(each, report, self._is_live) for each, report in zip(some, reports, strict=True)]


def _label(host: Host) -> str | None:
    return None if host.is_local else host.label
