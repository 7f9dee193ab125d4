"""The runs that another machine keeps: finding, listing and creating them."""

import os
import shutil
import time
from urllib.parse import quote

from rankwatch import settings
from rankwatch.backends.transport import Prompter
from rankwatch.errors import InputError
from rankwatch.hosts.parse import parse_spec
from rankwatch.job.job import Job
from rankwatch.store.run import StoredRun, create_run
from rankwatch.store.status import RunStatus
from rankwatch.via import mirror, requests
from rankwatch.via.connection import Connection
from rankwatch.via.link import ViaLink

_LAUNCH_S = 24 * 3600  # A run that is only here so far may still be on its way.


class ViaRuns:
    """Its methods that are not asynchronous may wait for the network, except about a run that has been listed."""

    def __init__(self, spec: str, prompter: Prompter | None) -> None:
        host, *others = parse_spec(spec, "--via")
        if others:
            raise InputError(f"--via takes one host, not {spec}.")
        self.connection = Connection(host, settings.user_setting("via_transport") or "asyncssh", prompter)
        self._folder = settings.home() / "via" / quote(host.label, safe="@")
        self._listed: dict[str, RunStatus] = {}

    def link(self, name: str, read_only: bool) -> ViaLink:
        if name in self._listed:
            return ViaLink(self._folder / name, self.connection, read_only, self._listed[name])
        status = self.connection.submit(requests.FindRun(name)).result()
        self.copied(status.id, with_logs=False)
        return ViaLink(self._folder / status.id, self.connection, read_only, status)

    def create(self, job: Job) -> ViaLink:
        return ViaLink(create_run(job, self._folder).folder, self.connection, False, None)

    def read(self, asks_hosts: bool = False) -> tuple[list[RunStatus], list[str]]:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        known = [name for name in os.listdir(self._folder) if StoredRun(self._folder / name).exists()]
        found = self.connection.submit(requests.ListRuns(known, asks_hosts)).result()
        for run_id, record in found.records.items():
            (self._folder / run_id).mkdir(0o700, exist_ok=True)
            StoredRun(self._folder / run_id).write("run", record, durable=False)
        self._listed = {status.id: status for status in found.statuses}
        for folder in (self._folder / name for name in known if name not in self._listed):
            if time.time() - folder.stat().st_mtime > _LAUNCH_S:
                shutil.rmtree(folder, ignore_errors=True)
        return found.statuses, found.problems

    def stored(self, run_id: str) -> StoredRun:
        return StoredRun(self._folder / run_id)

    def copied(self, run_id: str, with_logs: bool = True) -> StoredRun:
        """The run's copy here, brought up to date."""
        folder = self._folder / run_id
        handle, have = requests.Handle(run_id, os.urandom(8).hex(), read_only=True), mirror.stamps_of(folder, True)
        while copy := self.connection.submit(requests.CopyRun(handle, have, with_logs)).result():
            mirror.apply(folder, copy.changes)
            if copy.changes.is_complete:
                break
            have = mirror.stamps_of(folder, True)
        self.connection.submit(requests.LeaveRun(handle))
        return StoredRun(folder)
