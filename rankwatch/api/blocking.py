"""The API for scripts and notebooks. Each call blocks while its asynchronous form runs on a thread of the client's."""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Concatenate, ParamSpec, Self, TypeVar

from rankwatch import settings
from rankwatch.api.client import AsyncClient
from rankwatch.api.logs import ProcessLog
from rankwatch.api.results import Metric, RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.api.snapshots import snapshots_of
from rankwatch.errors import InputError as InputError
from rankwatch.errors import RankwatchError, describe
from rankwatch.job.options import make_job, read_options, with_defaults

Error = RankwatchError
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PathName = str | os.PathLike[str]


class Client:
    """The arguments default to what the command line uses. Closing a client ends no job."""

    def __init__(
        self, home: PathName | None = None, ssh_config: PathName | None = None, via: str | None = None
    ) -> None:
        self._context = contextvars.Context()
        for variable, path in ((settings.chosen_home, home), (settings.chosen_ssh_config, ssh_config)):
            self._context.run(variable.set, os.path.abspath(os.path.expanduser(path)) if path else None)
        self._context.run(settings.chosen_via.set, via)
        self._client, self._opened = self._context.run(AsyncClient), dict[str, Run]()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="rankwatch", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._loop.is_closed():
            return
        for run in self._opened.values():
            self._call(run._run.close)
        self._client.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def launch(self, command: str | Sequence[str], **options: object) -> "Run":
        """`options` are the keys of a job file. Returns once every process has started, or the run is queued."""
        given = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
        words = command if isinstance(command, str) else list(map(str, command))

        async def launch() -> Run:
            run = self._keep(self._client.create(make_job(with_defaults(read_options(given | {"command": words})))))
            await run._run.launch()
            return run

        return self._call(launch)

    def run(self, name: str) -> "Run":
        """By its id, the start of its id, its name, or `last`."""

        async def find() -> Run:
            return self._keep(self._client.run(name))

        return self._call(find)

    def runs(self) -> "list[Run]":
        """The newest first."""
        statuses, _ = self._call(lambda: asyncio.to_thread(self._client.stored_runs))
        return [self.run(status.id) for status in statuses]

    def _keep(self, run: AsyncRun) -> "Run":
        return self._opened.setdefault(run.id, Run(self, run))

    def _call(self, work: Callable[[], Awaitable[Result]]) -> Result:
        if self._loop.is_closed():
            raise InputError("This Client is closed. Make a new one.")
        has_ended = threading.Event()

        async def call() -> Result:
            try:
                return await work()
            except RankwatchError:
                raise
            except OSError as error:
                raise RankwatchError(describe(error)) from error
            finally:
                has_ended.set()

        future = self._context.copy().run(asyncio.run_coroutine_threadsafe, call(), self._loop)
        try:
            return future.result()
        except KeyboardInterrupt:
            if future.cancel():
                has_ended.wait()  # A launch first ends what it had started.
            raise


def _blocking(
    method: Callable[Concatenate[AsyncRun, Arguments], Awaitable[Result]],
) -> "Callable[Concatenate[Run, Arguments], Result]":
    def call(run: "Run", /, *args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return run._client._call(lambda: method(run._run, *args, **keywords))

    return functools.update_wrapper(call, method)


class Run:
    """Get one from a Client."""

    def __init__(self, client: Client, run: AsyncRun) -> None:
        self._client, self._run = client, run
        self.id, self.name = run.id, run.name

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.name!r}>"

    status = _blocking(AsyncRun.status)
    wait = _blocking(AsyncRun.wait)
    why = _blocking(AsyncRun.why)
    slow = _blocking(AsyncRun.slow)
    start_trace = _blocking(AsyncRun.start_trace)
    stop_trace = _blocking(AsyncRun.stop_trace)
    kill = _blocking(AsyncRun.kill)
    signal = _blocking(AsyncRun.signal)
    restart = _blocking(AsyncRun.restart)
    remove = _blocking(AsyncRun.remove)
    snapshots = _blocking(snapshots_of)

    def updates(self) -> Iterator[RunStatus]:
        """Each new status, until the run has finished. The last one is final."""
        statuses = self._run.updates()
        while status := self._client._call(lambda: anext(statuses, None)):
            yield status

    def logs(self, rank: int | None = None, role: str = "worker", attempt: int | None = None) -> list[ProcessLog]:
        """Each process's whole log, or one rank's; by default of the latest attempt."""
        return self._client._call(lambda: self._run.logs.read(rank, role, attempt))

    def metrics(self, attempt: int | None = None) -> list[Metric]:
        """Every series of every rank, over all attempts or of one."""
        return self._client._call(lambda: self._run.logs.metrics(attempt))
