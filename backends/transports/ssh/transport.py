"""One connection for each pipe, and one for each jump host."""

import asyncio
import shlex
from pathlib import Path

import asyncssh

from rankwatch.backends.transport import HostError, Pipe, Prompter, Transport
from rankwatch.backends.transports import pacing
from rankwatch.backends.transports.ssh.config import ConfigError, SshConfig
from rankwatch.backends.transports.ssh.login import Connection, Login, Shared
from rankwatch.backends.transports.ssh.pipe import ChannelPipe
from rankwatch.backends.transports.ssh.target import Target, resolve
from rankwatch.backends.transports.system_ssh import ssh_command
from rankwatch.hosts.host import Host
from rankwatch.text import printable


class AsyncsshTransport(Transport):
    def __init__(self, config: Path | None, prompter: Prompter | None) -> None:
        self._config = SshConfig(config)
        self._shared = Shared(config, prompter)
        self._jumps: dict[tuple[Host, ...], asyncio.Task[Connection]] = {}  # by route

    @property
    def needed_a_person(self) -> bool:
        return self._shared.person.was_needed

    def shell_command(self, host: Host) -> list[str]:
        return ssh_command(self._shared.config, host)

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        try:
            target = await resolve(self._config, host)
            connection = await self._connect(target)
        except ConfigError as error:
            raise HostError(host, "bad set-up", printable(f"ssh config: {str(error).rstrip('.')}.")) from None
        try:
            async with asyncio.timeout(pacing.SESSION_TIMEOUT):
                return await ChannelPipe.start(connection, target, f"exec {shlex.join(argv)}")
        except BaseException as error:
            connection.abort()
            if not isinstance(error, OSError | asyncssh.Error):
                raise
            said = str(error) or f"no answer in {pacing.SESSION_TIMEOUT} s"
            detail = f"logged in, but no command could start: {said}. Try `{shlex.join(self.shell_command(host))}`."
            raise HostError(host, "unreachable", printable(detail)) from None

    async def close(self) -> None:
        logins, self._jumps = list(self._jumps.values()), {}
        for login in logins:
            if _is_open(login):
                login.result().abort()
            login.cancel()
        await asyncio.gather(*logins, return_exceptions=True)

    async def _connect(self, target: Target) -> Connection:
        tunnel = None
        if jump := target.jump:
            try:
                tunnel = await self._shared_connection(jump)
            except HostError as error:
                raise HostError(target.host, error.cause, f"at jump host {jump.host.label}: {error.detail}") from None
        return await Login(self._shared, target, tunnel).connect()

    async def _shared_connection(self, jump: Target) -> Connection:
        login = self._jumps.get(jump.route)
        if login is None or (login.done() and not _is_open(login)):
            login = self._jumps[jump.route] = asyncio.create_task(self._connect(jump))
            login.add_done_callback(_is_open)  # Marks a failure as seen, even when every caller has left.
        return await asyncio.shield(login)


def _is_open(login: asyncio.Task[Connection]) -> bool:
    return login.done() and not login.cancelled() and login.exception() is None and not login.result().is_closed()
