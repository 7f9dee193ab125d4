"""`--wait`: standing in line for bare hosts or their GPUs. The line is kept on the nodes, so it holds between users."""

import time
from collections.abc import Sequence

from rankwatch.backends.fleet import for_all
from rankwatch.backends.link import NodeError
from rankwatch.backends.protocol.claims import Claim, Claims
from rankwatch.backends.transport import HostError
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import claims
from rankwatch.execution.launch.gpu_choice import folded
from rankwatch.execution.launch.gpus import counts_so_far, survey_for
from rankwatch.execution.launch.launcher import Progress
from rankwatch.hosts.host import Host
from rankwatch.job.plan import gpu_spec
from rankwatch.store.attempt import Attempt, End
from rankwatch.store.queue import Ticket
from rankwatch.store.state import RunState
from rankwatch.structs import replace
from rankwatch.supervisor.decide import Authority
from rankwatch.supervisor.queues.queue import KILLED_IN_QUEUE, Queue

_RAREST_LOOK_S, _REFUSED_AGAIN_S = 10, 60


class Line(Queue):
    _look_at = 0.0

    @property
    def _hosts(self) -> Sequence[Host]:
        return latest.plan.hosts if (latest := self.run.latest()) else self.run.job.hosts

    def takes_restart(self, after: Attempt) -> bool:
        """Its claim outlasts a failure, but not its end."""
        return after.is_complete() and not self.run.awaits_restart()

    async def _enter(self, ticket: Ticket, progress: Progress) -> None:
        progress("looking whether the hosts are free")
        if await self._take_turn(ticket, is_first=True):
            await self._start(ticket, self._hosts, progress)
        else:
            self.run.note("queued", self._reason)

    async def _look(self) -> None:
        if not (ticket := self.run.ticket()) or ticket.end:
            return
        if self.authority < Authority.ENFORCE:
            self._wait_because(f"Nobody keeps its place. `rankwatch watch {self.run.id}` does.")
        elif self.run.was_killed:
            await self._leave(End(RunState.KILLED, KILLED_IN_QUEUE))
        elif time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + self._pause_s(_RAREST_LOOK_S)
            if await self._take_turn(ticket) and not self.run.was_killed:
                await self._start_unattended(ticket, self._hosts)

    async def _leave(self, end: End) -> None:
        if ticket := self.run.ticket():
            await claims.release(self.fleet, self.run.id, ticket.attempt, self._hosts)
        await super()._leave(end)

    async def _take_turn(self, ticket: Ticket, is_first: bool = False) -> bool:
        """Claim all the hosts or none. At first a host that fails is an error; later it is waited for."""
        run, fleet, hosts = self.run, self.fleet, self._hosts
        spec, counts = gpu_spec(run.job, run.record.launch), counts_so_far(run)
        mine = Claim(run.id, ticket.attempt, None, ticket.since, is_waiting=True)

        async def look(index: int) -> tuple[claims.Turn, list[str]]:
            host = hosts[index]
            others = [claim for claim in await claims.claims_on(fleet, host) if claim.run != run.id]
            survey = await survey_for(run.job, fleet, host)
            try:
                turn = claims.turn(spec, counts[index] if counts else run.job.per_host, survey, others, mine)
            except RankwatchError as error:
                raise NodeError(host, str(error)) from None
            return turn, claims.holders(others)

        replies = await for_all(range(len(hosts)), look)
        errors = [str(reply) for reply in replies if isinstance(reply, RankwatchError)]
        if errors and is_first:
            raise RankwatchError("\n".join(errors[:8]))
        if any(isinstance(reply, HostError) and reply.cause != "unreachable" for reply in replies):
            self._look_at = time.monotonic() + _REFUSED_AGAIN_S  # Many refused logins can lock an account.
        seen = {index: reply for index, reply in enumerate(replies) if not isinstance(reply, RankwatchError)}

        async def take(index: int, is_waiting: bool) -> bool:
            turn, holders = seen[index]
            claim = replace(mine, gpus=turn.gpus, is_waiting=is_waiting)
            return await Claims(fleet, hosts[index]).take(claim, index, None if is_waiting else holders)

        obstacles = folded([(hosts[index].label, turn.obstacle) for index, (turn, _) in seen.items()])
        if not (errors or obstacles) and set(await for_all(seen, lambda index: take(index, False))) == {True}:
            self._wait_because("Its turn has come.")
            return True
        await for_all(seen, lambda index: take(index, True))
        why = "; ".join([*errors, *obstacles][:3]).rstrip(".") or "another run was quicker"
        self._wait_because(f"Waiting for {why}.")
        return False
