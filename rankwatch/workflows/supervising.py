"""A workflow's supervisor process. It holds nothing that the store does not, so it may die at any instant."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.execution.connect import fleet_for
from rankwatch.hosts.host import Host
from rankwatch.supervisor.channel import Progress, Request
from rankwatch.supervisor.process import Clients, Inheritance
from rankwatch.workflows.workflow import Workflow


@dataclass(frozen=True)
class Logins:
    problems: list[str]
    needed_a_person: bool


@dataclass(frozen=True)
class LogIn(Request[Fleet, Logins]):
    """Open links to these hosts now, while the client is there to answer."""

    hosts: list[Host]

    async def perform(self, target: Fleet, progress: Progress) -> Logins:
        links = await for_all(self.hosts, target.link)
        return Logins([str(link) for link in links if isinstance(link, Exception)], target.needed_a_person)


class _PausingPrompter:
    """Passes a login's question to a client. With none attached it cancels the work, which would otherwise fail."""

    work: asyncio.Task[None]

    def __init__(self, clients: Clients) -> None:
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
        if not self._clients and not self.work.cancelling():
            self.work.cancel()


async def supervise_workflows(
    find: Callable[[], Sequence[Workflow]], work: Callable[[Fleet], Coroutine[None, None, None]], inherited: Inheritance
) -> None:
    """`find` gives the workflows of this supervisor, and `work` returns when they have nothing left to do."""
    if not (workflows := find()):
        return
    lock, clients, first = workflows[0].lock(), Clients(), inherited.client
    lock.descriptor, prompter = inherited.lock, _PausingPrompter(clients)
    async with fleet_for(workflows[0].jobs()[0], prompter if inherited.asks else None) as fleet:
        while True:
            async with clients.served(lock, fleet, first):
                prompter.work = asyncio.create_task(work(fleet))
                await asyncio.wait([prompter.work])
            if prompter.work.cancelled():
                return
            prompter.work.result()
            lock.release()
            # Someone who added work just now has seen the lock held, and counts on us.
            if not (any(workflow.has_work() for workflow in find()) and lock.take()):
                return
            first = None
