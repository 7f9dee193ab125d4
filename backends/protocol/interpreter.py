"""What a job would find on a host: its Python, and whether it would outlive the login."""

from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class Python(Struct, frozen=True):
    name: str  # the word that found it
    path: str
    version: str
    frameworks: dict[str, str | None]  # with their versions
    dumps: bool  # whether it can dump its own stacks
    py_spy: bool
    conda: str | None


class JobPython(Struct, frozen=True):
    folder: str | None
    python: Python | None
    problem: str | None  # why there is no Python
    setup_failed: bool  # --setup or --conda stopped before Python was tried
    timed_out: bool
    may_trace: bool  # whether py-spy may read a process that it did not start


class Interpreter(AgentModule):
    name = "interpreter"

    @remote
    async def for_job(
        self, folders: Sequence[str], setup: str | None, names: Sequence[str], seconds: float, conda: str | None = None
    ) -> JobPython:
        """The first of `names` that exists after the set-up, in the first of `folders` that exists."""

    @remote
    async def for_person(self, names: Sequence[str], seconds: float) -> Python | None:
        """The one that an interactive login finds."""


class Logind(AgentModule):
    name = "logind"

    @remote
    async def outlive_login(self) -> str | None:
        """A warning, if systemd would end a job at logout."""
