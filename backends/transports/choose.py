"""Which transport serves which host."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from rankwatch.backends.transport import Pipe, Prompter, Transport
from rankwatch.backends.transports.kinds import Settings, make_remote
from rankwatch.backends.transports.local import LocalTransport
from rankwatch.hosts.host import Host


def make_transport(
    spec: str, ssh_config: str | None = None, prompter: Prompter | None = None, slurm_job: str | None = None
) -> Transport:
    """The transport that `--transport` names. A bare `localhost` always runs as a local process."""
    config = Path(os.path.expanduser(ssh_config)).absolute() if ssh_config else None
    return _LocalOrRemote(lambda: make_remote(Settings(spec, config, prompter, slurm_job)))


class _LocalOrRemote(Transport):
    """Makes the remote transport only when a host needs it: importing asyncssh is slow."""

    def __init__(self, make_remote: Callable[[], Transport]) -> None:
        self._make_remote = make_remote
        self._remote: Transport | None = None
        self._making = asyncio.Lock()

    @property
    def needed_a_person(self) -> bool:
        return self._remote is not None and self._remote.needed_a_person

    def shell_command(self, host: Host) -> list[str]:
        return self._for(host).shell_command(host)

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        if not (host.is_local or self._remote):
            async with self._making:  # In a thread, so that a screen goes on during the import.
                self._remote = self._remote or await asyncio.to_thread(self._make_remote)
        return await self._for(host).open(host, argv)

    async def close(self) -> None:
        if self._remote:
            await self._remote.close()

    def _for(self, host: Host) -> Transport:
        if host.is_local:
            return LocalTransport()
        self._remote = self._remote or self._make_remote()
        return self._remote
