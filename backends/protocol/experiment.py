"""An experiment's folder on a host."""

from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class Places(Struct, frozen=True):
    """Where a relative path starts, and where `~` leads."""

    cwd: str
    home: str


class ExperimentFiles(AgentModule):
    name = "experiment"

    @remote
    async def places(self, folders: Sequence[str]) -> Places:
        """The working folder is the first of `folders` that exists, else the home."""

    @remote
    async def make_folders(self, paths: Sequence[str]) -> None:
        """With their parents."""

    @remote
    async def keep_copy(self, path: str, suffix: str) -> None:
        """Move aside a file that another host's is about to replace."""

    @remote
    async def keep_log(self, folder: str, owner: str, offset: int = 0, data: bytes = b"") -> int | None:
        """Write a piece of `owner`'s optim.log. Returns its size, or None if a later training has moved it aside."""
