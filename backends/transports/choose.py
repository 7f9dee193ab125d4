"""Which transport serves which host."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from rankwatch.backends.transport import Pipe, Prompter, Transport
from rankwatch.backends.transports.local import LocalTransport
from rankwatch.backends.transports.srun import SrunTransport
from rankwatch.backends.transports.system_ssh import SystemSshTransport
from rankwatch.hosts.host import Host

Kind = Literal["asyncssh", "ssh", "srun"]


def make_transport(
    kind: Kind, ssh_config: str | None = None, prompter: Prompter | None = None, slurm_job: str | None = None
) -> Transport:
    """A transport of this kind, on which a bare `localhost` runs as a local process."""
    config = Path(os.path.expanduser(ssh_config)).absolute() if ssh_config else None

    def remote() -> Transport:
        if kind == "srun":
            return SrunTransport(slurm_job or os.environ.get("SLURM_JOB_ID"))
        if kind == "ssh":
            return SystemSshTransport(config)
        from rankwatch.backends.transports.ssh.transport import AsyncsshTransport

        return AsyncsshTransport(config, prompter)

    return _LocalOrRemote(remote)


class _LocalOrRemote:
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
