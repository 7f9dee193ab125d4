"""The system's `ssh`, for what only it can do: above all, an open ControlMaster."""

import asyncio
import os
import re
import shlex
from pathlib import Path

from rankwatch.backends.transport import Cause, HostError, Pipe, Transport
from rankwatch.backends.transports import pacing
from rankwatch.backends.transports.process import ProcessPipe
from rankwatch.hosts.host import Host
from rankwatch.text import printable

_LOGGED_IN = "rankwatch-logged-in"
# ssh's own time-out covers neither a stuck ControlMaster nor the login shell's start-up files.
_TIMEOUT = pacing.LOGIN_TIMEOUT + 5
_OPTIONS = (
    "BatchMode=yes",
    "ControlMaster=no",  # Use a master, but do not become one: closing our pipe would cut the user's sessions.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    f"ConnectTimeout={pacing.LOGIN_TIMEOUT}",
    f"ServerAliveInterval={pacing.KEEPALIVE_INTERVAL}",
    f"ServerAliveCountMax={pacing.KEEPALIVE_PROBES}",
)
_LOG_IN_FIRST = "This transport never prompts: log in with `{ssh}` first, and leave its ControlMaster open."
_FAILURES: tuple[tuple[str, Cause, str], ...] = (
    (r"Host key for .* has changed|HOST IDENTIFICATION HAS CHANGED|REVOKED HOST KEY", "changed host key",
     "If the change is expected, remove the old key with `ssh-keygen -R`."),
    (r"No \S+ host key is known.*|Host key verification failed", "unknown host key",
     "Run `{ssh}` once to see the key and accept it."),
    (r".*(Permission denied \(|Too many authentication failures|Access denied).*", "login refused", _LOG_IN_FIRST),
    (r".*(Bad configuration option|Bad owner or permissions|Can't open user config|Unable to negotiate| line \d+: ).*",
     "bad set-up", "Check the ssh config."),
)  # fmt: skip
_DROPPED = re.compile(r"(kex|ssh)_exchange_identification|Connection (closed|reset) by")
_NOT_BUSY = re.compile(r"open failed|Connection refused|timed out|Could not resolve|No route")


def ssh_command(config: Path | None, host: Host, *options: str) -> list[str]:
    argv = ["ssh", *options]
    for flag, value in (("-F", config), ("-l", host.user), ("-p", host.port)):
        if value:
            argv += [flag, str(value)]
    return [*argv, "--", host.name]


def promptless_environment() -> dict[str, str]:
    """A jump host's ssh does not inherit BatchMode. With no terminal and no askpass it cannot prompt either."""
    kept = os.environ.keys() - {"DISPLAY", "WAYLAND_DISPLAY", "SSH_ASKPASS"}
    return {name: os.environ[name] for name in kept} | {"SSH_ASKPASS_REQUIRE": "never"}


def looks_busy(errors: str) -> bool:
    """Whether ssh's errors say that a server was reached, and hung up before the login."""
    return bool(_DROPPED.search(errors)) and not _NOT_BUSY.search(errors)


class SystemSshTransport(Transport):
    def __init__(self, config: Path | None) -> None:
        self._config = config
        # Any of the hosts may be behind one jump host; only ssh knows.
        self._gate = pacing.Gate(pacing.LOGINS_PER_SERVER, patience=0.5)

    def shell_command(self, host: Host) -> list[str]:
        return ssh_command(self._config, host)

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        return await pacing.retrying(lambda: self._log_in(host, argv))

    async def _log_in(self, host: Host, argv: list[str]) -> Pipe:
        command = ssh_command(self._config, host, "-T", "-x", "-a", *(f"-o{option}" for option in _OPTIONS))
        command.append(f"echo {_LOGGED_IN}; exec {shlex.join(argv)}")
        async with self._gate.slot():
            pipe = await _SshPipe.start(host, command, promptless_environment())
            try:
                async with asyncio.timeout(_TIMEOUT):
                    if await pipe.skip_past(f"{_LOGGED_IN}\n".encode()):
                        return pipe
                raise self._explain(host, *await pipe.ending())
            except BaseException as error:
                pipe.close()
                if isinstance(error, TimeoutError):
                    raise HostError(host, "unreachable", f"no answer in {_TIMEOUT} s. Is it up?") from None
                raise

    def _explain(self, host: Host, status: int | None, errors: str) -> HostError:
        by_hand = shlex.join(self.shell_command(host))
        for pattern, cause, remedy in _FAILURES:
            if found := re.search(pattern, errors):
                return HostError(host, cause, f"{printable(found[0]).rstrip('.')}. {remedy.format(ssh=by_hand)}")
        said = printable("; ".join(errors.splitlines()[-3:])) or f"ssh ended with status {status}"
        detail = f"{said.rstrip('.')}. Try `{by_hand}`."
        if status is not None and status >= 0:
            return HostError(host, "login refused", detail)
        return (pacing.Dropped if looks_busy(errors) else HostError)(host, "unreachable", detail)


class _SshPipe(ProcessPipe):
    async def ending(self) -> tuple[int | None, str]:
        status, errors = await super().ending()
        return (None if status == 255 else status), errors  # 255 is ssh's own failure.

    def close(self) -> None:
        self.process.terminate()
        super().close()
