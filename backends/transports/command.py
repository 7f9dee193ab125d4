"""A command of the user's that runs its further arguments on a host, such as `docker exec -i {host}`."""

import shlex

from rankwatch.backends.transport import HostError, Pipe, Transport
from rankwatch.backends.transports.process import ProcessPipe
from rankwatch.hosts.host import Host
from rankwatch.text import printable


class CommandTransport(Transport):
    def __init__(self, template: list[str]) -> None:
        self._template = template

    def shell_command(self, host: Host) -> list[str]:
        return [*self._prefix(host), "sh", "-i"]

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        pipe = await _CommandPipe.start(host, [*self._prefix(host), *argv])
        pipe.host, pipe.prefix = host, shlex.join(self._prefix(host))
        return pipe

    def _prefix(self, host: Host) -> list[str]:
        if host.user or host.port:
            raise HostError(host, "bad set-up", "a user or a port is for SSH. Put it in the --transport command.")
        return [word.replace("{host}", host.name) for word in self._template]


class _CommandPipe(ProcessPipe):
    host: Host
    prefix: str

    async def ending(self) -> tuple[int | None, str]:
        """The command's failure cannot be told from Python's, so both get the same remedy."""
        status, errors = await super().ending()
        said = printable(errors.rpartition("\n")[2][-300:]).rstrip(".") or f"it ended with status {status}"
        remedy = f"`echo 'print(1)' | {self.prefix} python3` must print 1."
        raise HostError(self.host, "unreachable", f"{said}. {remedy}")
