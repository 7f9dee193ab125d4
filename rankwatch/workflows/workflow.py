"""What supervising, attaching and stopping need to know of a stored sweep or experiment."""

from abc import ABC, abstractmethod
from typing import ClassVar

from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.locks import Lock
from rankwatch.store.records import Records
from rankwatch.store.run import StoredRun, runs_folder
from rankwatch.store.status import last_known


class Workflow(Records, ABC):
    kind: ClassVar[str]  # the KIND of `rankwatch supervise KIND NAME`

    @abstractmethod
    def supervisor_name(self) -> str:
        """The NAME of `rankwatch supervise KIND NAME`. Workflows with the same one share a supervisor."""

    @abstractmethod
    def lock(self) -> Lock:
        """Its supervisor holds this."""

    @abstractmethod
    def jobs(self) -> list[Job]:
        """With every host that it may use. The first says how hosts are reached."""

    @abstractmethod
    def runs(self) -> list[StoredRun]:
        """The latest run of each point or stage."""

    @abstractmethod
    def has_work(self) -> bool: ...

    @abstractmethod
    def ask_to_stop(self) -> None: ...

    @abstractmethod
    def record_stop(self) -> None:
        """Called once its runs are killed, if it has no supervisor. One is started for any work that this leaves."""

    def hosts(self) -> list[Host]:
        return [host for job in self.jobs() for host in job.hosts]

    def is_supervised(self) -> bool:
        return self.has_work() and self.lock().is_held()

    def is_unsupervised(self) -> bool:
        # The lock is read first, since a supervisor finishes its work before it lets go.
        return not self.lock().is_held() and self.has_work()

    def live_runs(self) -> list[StoredRun]:
        """Those that are not known to have ended."""
        return [run for run in self.runs() if not run.is_closed() and not last_known(run).finished]

    def unconfirmed_runs(self) -> list[StoredRun]:
        """Those that have ended, but whose processes were not seen to be gone."""
        return [
            run for run in self.runs() if (last := run.latest()) and last.cleanup() and not last.is_confirmed_gone()
        ]


def stored_run(run_id: str | None) -> StoredRun | None:
    """None after the user has removed it."""
    return run if run_id and (run := StoredRun(runs_folder() / run_id)).exists() else None
