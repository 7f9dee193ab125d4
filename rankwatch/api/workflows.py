"""What sweeps and experiments share: attaching to their supervisor, reviving it, leaving it, and stopping."""

import asyncio
import contextlib
import socket
import time
from collections import Counter
from collections.abc import Sequence

from rankwatch.api.results import Prompter
from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.store.run import StoredRun
from rankwatch.supervisor.channel import Channel, Unavailable
from rankwatch.supervisor.link import RunLink
from rankwatch.supervisor.process import channel_over, connect, start_supervisor
from rankwatch.supervisor.requests import Kill
from rankwatch.workflows.states import CUT_SHORT as CUT_SHORT
from rankwatch.workflows.states import RESUMABLE as RESUMABLE
from rankwatch.workflows.states import WorkflowState as WorkflowState
from rankwatch.workflows.states import state_word as state_word
from rankwatch.workflows.supervising import LogIn
from rankwatch.workflows.workflow import Workflow

_SLEEP_NOTE = "The next run starts only while this machine is awake. For a long job, run rankwatch on a login node."
_LOGIN_NOTE = "A login needed your answer. If another needs one while you are away, it pauses until you return."
_MOST_STARTS = 4  # in a row, of a supervisor that leaves work undone
_STOP_S, _AFTER_KILL_S, _POLL_S = 20, 5, 0.1


class AsyncWorkflow:
    """One sweep, or some experiments. After `attach`, call `leave`, which never ends them."""

    title: str

    def __init__(self, workflows: Sequence[Workflow], prompter: Prompter | None, read_only: bool = False) -> None:
        self._workflows, self._prompter, self.read_only = workflows, prompter, read_only
        self._channels: dict[str, Channel] = {}  # by the supervisor's name
        self._starts = Counter[str]()
        self._attaching = asyncio.Lock()
        self._hold: socket.socket | None = None

    def hold_back(self, name: str, connection: socket.socket) -> None:
        """Keep a supervisor that we have started waiting until `attach`, when its logins' questions can be taken."""
        self._hold, self._starts[name] = connection, 1

    def command(self, flag: str) -> str:
        """The command line that does this to it, in backticks."""
        raise NotImplementedError

    def _active(self) -> list[Workflow]:
        return [workflow for workflow in self._workflows if workflow.has_work()]

    async def attach(self) -> None:
        """Start a supervisor for work that has none, and take its logins' questions. Call it again and again."""
        async with self._attaching:
            connected = {name: channel for name, channel in self._channels.items() if channel.is_open}
            if self.read_only or (connected and connected == self._channels):
                return
            self._channels = connected
            active = await asyncio.to_thread(lambda: {found.supervisor_name(): found for found in self._active()})
            self._starts = Counter({name: self._starts[name] for name in active})
            for name in active.keys() - connected.keys():
                if channel := await self._reach(name, active[name]):
                    self._channels[name] = channel
            if self._hold:
                self._hold.close()

    async def _reach(self, name: str, workflow: Workflow) -> Channel | None:
        lock = workflow.lock()
        if lock.is_held():
            return await connect(lock, self._prompter)
        if self._starts[name] >= _MOST_STARTS:
            raise RankwatchError(f"The supervisor of {self.title} keeps ending. See {lock.path.with_suffix('.log')}.")
        self._starts[name] += 1
        try:
            connection = start_supervisor(lock, workflow.kind, name, asks=bool(self._prompter))
        except OSError as error:
            advice = f"{self.command('--resume')} tries again."
            raise RankwatchError(f"No supervisor could be started for {self.title}: {error}. {advice}") from None
        return await channel_over(connection, self._prompter) if connection else None

    async def leave(self, log_in: bool = False) -> list[str]:
        """Leave any work with a supervisor. Returns what the user should know.

        With `log_in`, a supervisor that we have started first logs in to every host, while we can answer for it.
        """
        notes: list[str] = []
        try:
            await self.attach()
            for name, channel in list(self._channels.items()):
                own = self._active() if log_in and self._starts[name] else []
                hosts = {host.label: host for one in own if one.supervisor_name() == name for host in one.hosts()}
                with contextlib.suppress(Unavailable):
                    logins = await channel.ask(LogIn(list(hosts.values())))
                    notes += [*logins.problems, _LOGIN_NOTE] if logins.needed_a_person else logins.problems
        finally:
            await self._close()
        if not self._active():
            return []
        ways_back = f"{self.command('--resume')} returns to it, and {self.command('--stop')} ends it."
        return [f"{self.title} goes on. {ways_back}", _SLEEP_NOTE, *dict.fromkeys(notes)]

    async def _close(self) -> None:
        channels, self._channels = self._channels, {}
        await asyncio.gather(*(channel.close() for channel in channels.values()))

    async def stop(self) -> list[str]:
        """Kill the runs, and start no more. Returns what survives or could not be reached."""
        active = self._active()
        for workflow in active:  # All are asked first, or one that waits would take the host of one that ends.
            workflow.ask_to_stop()
        runs = {run.id: run for workflow in active for run in workflow.live_runs()}
        runs |= {run.id: run for workflow in self._workflows for run in workflow.unconfirmed_runs()}
        routes: dict[object, list[StoredRun]] = {}
        for run in runs.values():
            routes.setdefault((run.job.transport, run.job.ssh_config, run.job.slurm_job), []).append(run)
        problems = [line for lines in await asyncio.gather(*map(self._kill, routes.values())) for line in lines]
        if not await self._see_stopped():
            problems.append(f"{self.title} has not stopped yet. It starts no further run.")
        return problems

    async def _kill(self, runs: list[StoredRun]) -> list[str]:
        """The runs reach their hosts in the same way, so they share their logins. A dead supervisor is no obstacle."""

        async def kill(run: StoredRun) -> list[str]:
            async with RunLink(run, self._prompter, fleet=fleet) as link:
                problems = await link.ask(Kill(None))
                await link.refresh(_AFTER_KILL_S)
            return problems

        async with fleet_for(runs[0].job, self._prompter) as fleet:
            return [line for lines in await asyncio.gather(*map(kill, runs)) for line in lines]

    async def _see_stopped(self) -> bool:
        deadline = time.monotonic() + _STOP_S
        try:
            while (active := self._active()) and time.monotonic() < deadline:
                for workflow in active:
                    if workflow.is_unsupervised():
                        workflow.record_stop()
                await self.attach()
                await asyncio.sleep(_POLL_S)
        finally:
            await self._close()
        return not active
