"""A workflow's supervisor process. It holds nothing that the store does not, so it may die at any instant."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Sequence

from msgspec import Struct

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.transport import Prompter
from rankwatch.execution.connect import fleet_for
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.locks import Lock
from rankwatch.supervisor.channel import Declined, Progress, Request
from rankwatch.supervisor.process import Clients, Inheritance
from rankwatch.supervisor.watchdog import watchdog
from rankwatch.workflows.workflow import Workflow


class Links:
    """A supervisor's one fleet. The first job that it sees says how hosts are reached."""

    def __init__(self, prompter: Prompter | None) -> None:
        self._prompter = prompter
        self.fleet: Fleet | None = None

    def fleet_for(self, job: Job) -> Fleet:
        self.fleet = self.fleet or fleet_for(job, self._prompter)
        return self.fleet

    async def aclose(self) -> None:
        if self.fleet:
            await self.fleet.close()


class Logins(Struct, frozen=True):
    problems: list[str]
    needed_a_person: bool


class LogIn(Request[Links, Logins], frozen=True):
    """Open links to these hosts now, while the client is there to answer."""

    hosts: list[Host]

    async def perform(self, target: Links, progress: Progress) -> Logins:
        if not (fleet := target.fleet):
            raise Declined("It has nothing to supervise.")
        links = await for_all(self.hosts, fleet.link)
        return Logins([str(link) for link in links if isinstance(link, Exception)], fleet.needed_a_person)


class _PausingPrompter:
    """Passes a login's question to a client. With none attached it cancels the work, which would otherwise fail."""

    def __init__(self, clients: Clients) -> None:
        self.work: asyncio.Task[None] | None = None
        self._clients = clients

    async def secret(self, prompt: str, echo: bool) -> str | None:
        if (answer := await self._clients.secret(prompt, echo)) is None:
            self._pause_if_alone()
        return answer

    async def confirm(self, question: str) -> bool:
        if not (agreed := await self._clients.confirm(question)):
            self._pause_if_alone()
        return agreed

    def _pause_if_alone(self) -> None:
        if self.work and not self._clients and not self.work.cancelling():
            self.work.cancel()


async def supervise_workflows(
    lock: Lock,
    kind: str,
    name: str,
    find: Callable[[], Sequence[Workflow]],
    work: Callable[[Fleet], Coroutine[None, None, None]],
    inherited: Inheritance,
) -> None:
    """`find` gives the workflows of this supervisor, and `work` returns when they have nothing left to do.

    While there are none, the first client may make some. Work begins when that client lets go.
    """
    clients, first = Clients(), inherited.client
    lock.descriptor, prompter = inherited.lock, _PausingPrompter(clients)
    links = Links(prompter if inherited.asks else None)
    # The next supervisor has nobody to ask either, so it must pause at a question as this one would.
    async with watchdog(lock, kind, name, inherited.asks), contextlib.aclosing(links):
        while True:
            if workflows := find():
                links.fleet_for(workflows[0].jobs()[0])
            async with clients.served(lock, links, first):
                if not workflows:
                    await clients.until_first_leaves()
                    if not (workflows := find()):
                        return
                prompter.work = asyncio.create_task(work(links.fleet_for(workflows[0].jobs()[0])))
                await asyncio.wait([prompter.work])
            if prompter.work.cancelled():
                return
            prompter.work.result()
            lock.release()
            # Someone who added work just now has seen the lock held, and counts on us.
            if not (any(workflow.has_work() for workflow in find()) and lock.take()):
                return
            first = None
