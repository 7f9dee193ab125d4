"""What `--transport` can be. A new transport is a class like those here, and a row in KINDS.

Each is imported only when a host needs it: asyncssh is slow to import, and even `--help` reads this table.
"""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rankwatch.backends.transport import Prompter, Transport

DEFAULT = "asyncssh"
_COMMAND = "'COMMAND {host} ...'"


class Settings(NamedTuple):
    """All that a transport may need."""

    spec: str
    ssh_config: Path | None
    prompter: Prompter | None
    slurm_job: str | None


def _asyncssh(settings: Settings) -> Transport:
    from rankwatch.backends.transports.ssh.transport import AsyncsshTransport

    return AsyncsshTransport(settings.ssh_config, settings.prompter)


def _system_ssh(settings: Settings) -> Transport:
    from rankwatch.backends.transports.system_ssh import SystemSshTransport

    return SystemSshTransport(settings.ssh_config)


def _srun(settings: Settings) -> Transport:
    from rankwatch.backends.transports.srun import SrunTransport

    return SrunTransport(settings.slurm_job or os.environ.get("SLURM_JOB_ID"))


def _command(settings: Settings) -> Transport:
    from rankwatch.backends.transports.command import CommandTransport

    return CommandTransport(shlex.split(settings.spec))


KINDS: dict[str, Callable[[Settings], Transport]] = {
    DEFAULT: _asyncssh,
    "ssh": _system_ssh,
    "srun": _srun,
    _COMMAND: _command,
}


def make_remote(settings: Settings) -> Transport:
    return KINDS.get(settings.spec, KINDS[_COMMAND])(settings)


def checked_spec(words: list[str]) -> str:
    """A kind's name, or a command as one string. Raises ValueError."""
    if len(words) == 1 and words[0].lower() in KINDS:
        return words[0].lower()
    if not any("{host}" in word for word in words[1:]):
        raise ValueError(f"give one of {', '.join(KINDS)}, such as 'docker exec -i {{host}}'")
    # A restart may run in another folder.
    program = os.path.abspath(os.path.expanduser(words[0])) if os.sep in words[0] else words[0]
    return shlex.join([program, *words[1:]])
