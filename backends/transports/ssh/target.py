"""One server to log in to, and the way there."""

import getpass
import hashlib
import os
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from rankwatch.backends.transports.ssh.config import ConfigError, Options, SshConfig
from rankwatch.hosts.host import Host

_MOST_HOPS = 8
_PLAIN = re.compile(r"[\w.:@%+][\w.:@%+-]*")


class Target(Struct, frozen=True):
    host: Host
    hostname: str
    port: int
    user: str
    jump: "Target | None"
    options: Options

    @property
    def route(self) -> tuple[Host, ...]:
        """The jump hosts, and then this one."""
        return (*(self.jump.route if self.jump else ()), self.host)

    def option(self, keyword: str, default: str = "") -> str:
        """An option's value; empty where the config says `none`."""
        value = self.options.get(keyword, [default])[0]
        return "" if value.lower() == "none" else value

    def enabled(self, keyword: str, default: str = "no") -> bool:
        return self.option(keyword, default).lower() not in ("no", "false")

    def paths(self, keyword: str, *default: str) -> list[Path]:
        words = (word for word in self.options.get(keyword, default) if word.lower() != "none")
        return [Path(os.path.expanduser(os.path.expandvars(self._expand(word)))) for word in words]

    @property
    def proxy_command(self) -> str:
        command = "" if self.jump else self.option("proxycommand")
        for token, value in (("%h", self.hostname), ("%n", self.host.name), ("%r", self.user)):
            if token in command and not _PLAIN.fullmatch(value):
                raise ConfigError(f"{value!r} is not safe to put in a ProxyCommand, which a shell runs")
        return self._expand(command)

    def _expand(self, text: str) -> str:
        if "%" not in text:
            return text
        here = socket.gethostname()
        values = {
            "%": "%",
            "C": hashlib.sha1(f"{here}{self.hostname}{self.port}{self.user}".encode()).hexdigest(),
            "d": Path.home(),
            "h": self.hostname,
            "i": os.getuid(),
            "j": self.option("proxyjump"),
            "k": self.option("hostkeyalias", self.host.name),
            "L": here.partition(".")[0],
            "l": here,
            "n": self.host.name,
            "p": self.port,
            "r": self.user,
            "u": getpass.getuser(),
        }
        try:
            return re.sub("%(.?)", lambda token: str(values[token[1]]), text)
        except KeyError as error:
            raise ConfigError(f"unknown token %{error.args[0]} in {text}") from None


async def resolve(config: SshConfig, host: Host, through: str = "", hops: int = 0) -> Target:
    """`through` lists the jump hosts before this one. Like `ssh -J`, it wins over the host's own ProxyJump."""
    if hops > _MOST_HOPS:
        raise ConfigError(f"the ProxyJump of {host.name} leads back to itself")
    options = await config.options(host)
    route = through or options.get("proxyjump", ["none"])[0]
    jump = None
    if route.lower() != "none":
        earlier, _, last = route.rpartition(",")
        jump = await resolve(config, _hop(last), earlier, hops + 1)
    port = options["port"][0]
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise ConfigError(f"{port} is not a port")
    return Target(host, options["hostname"][0], int(port), options["user"][0], jump, options)


def _hop(text: str) -> Host:
    try:
        parts = urlsplit("//" + text.removeprefix("ssh://"))
        port = parts.port
    except ValueError:
        raise ConfigError(f"ProxyJump {text} is not [user@]host[:port]") from None
    name = parts.netloc.rpartition("@")[2]  # `hostname` would lose the case, which Host lines heed.
    return Host(re.sub(r":\d+$", "", name).strip("[]"), parts.username, port)
