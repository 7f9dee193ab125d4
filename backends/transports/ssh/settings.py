"""What the ssh config says about one host."""

import hashlib
import os
import pwd
import re
import socket
from pathlib import Path

from rankwatch.hosts.host import Host

_HOP = re.compile(r"(?:ssh://)?(?:(.+)@)?(?:\[([^\]]+)\]|([^:@\[\]]+))(?::(\d{1,5}))?")
_SHELL_SAFE = re.compile(r"[\w.:@%+=,/-]*")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class ConfigError(Exception):
    """The ssh config cannot be used. The message says where, and what to do."""


def local_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container's user may have no account.
        return os.environ.get("USER") or str(os.getuid())


class Settings:
    """Options by their lower-case names. Reading one that is malformed raises ConfigError."""

    def __init__(self, name: str, values: dict[str, list[str]]) -> None:
        self.name = name
        self._values = values
        self.hostname = (self.word("hostname") or name).replace("%h", name).replace("%%", "%")
        if ":" not in self.hostname:  # An IPv6 address may end in an interface's name.
            self.hostname = self.hostname.lower()
        self.user = self.word("user") or local_user()

    def words(self, option: str) -> list[str]:
        return self._values.get(option, [])

    def word(self, option: str) -> str | None:
        words = self.words(option)
        return words[0] if words and words[0].lower() != "none" else None

    def flag(self, option: str, default: bool) -> bool:
        word = self.word(option)
        return default if word is None else word.lower() not in ("no", "false")

    def paths(self, option: str, default: tuple[str, ...] = ()) -> list[Path]:
        words = self.words(option) or default
        return [Path(os.path.expanduser(self.expand(word))) for word in words if word.lower() != "none"]

    @property
    def port(self) -> int:
        word = self.word("port") or "22"
        if not (word.isdecimal() and 0 < int(word) < 65536):
            raise ConfigError(f"Port {word} in the ssh config is not a port. Use a number from 1 to 65535.")
        return int(word)

    @property
    def connect_timeout(self) -> int:
        """0 when the config sets none."""
        parts = re.findall(r"(\d+)([smhdw]?)", (self.word("connecttimeout") or "").lower())
        return sum(int(count) * _SECONDS[unit] for count, unit in parts)

    @property
    def strictness(self) -> str:
        """StrictHostKeyChecking: yes, ask, accept-new or no."""
        word = (self.word("stricthostkeychecking") or "ask").lower()
        word = {"true": "yes", "false": "no", "off": "no"}.get(word, word)
        if word not in ("yes", "ask", "accept-new", "no"):
            raise ConfigError(f"StrictHostKeyChecking {word} is not known. Use yes, ask, accept-new or no.")
        return word

    @property
    def jumps(self) -> tuple[Host, ...]:
        hops = []
        for text in self.expand(self.word("proxyjump") or "").split(","):
            if found := _HOP.fullmatch(text):
                hops.append(Host(found[2] or found[3], found[1], int(found[4]) if found[4] else None))
            elif text:
                raise ConfigError(f"ProxyJump {text} in the ssh config is not of the form [user@]host[:port].")
        return tuple(hops)

    @property
    def proxy_command(self) -> str | None:
        if not (command := self.word("proxycommand")):
            return None
        for token, text in (("%n", self.name), ("%h", self.hostname), ("%r", self.user)):
            if token in command and not _SHELL_SAFE.fullmatch(text):
                raise ConfigError(f"{text!r} cannot be put into a ProxyCommand, which a shell runs. Check the name.")
        return self._expand_tokens(command)

    def expand(self, text: str) -> str:
        """Fill in ${VARIABLES} and %-tokens."""
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], ""), self._expand_tokens(text))

    def _expand_tokens(self, text: str) -> str:
        if "%" not in text:
            return text
        here = socket.gethostname()
        tokens = {
            "%": "%",
            "C": hashlib.sha1(f"{here}{self.hostname}{self.port}{self.user}".encode()).hexdigest(),
            "d": os.path.expanduser("~"),
            "h": self.hostname,
            "i": str(os.getuid()),
            "k": self.word("hostkeyalias") or self.name,
            "L": here.partition(".")[0],
            "l": here,
            "n": self.name,
            "p": str(self.port),
            "r": self.user,
            "u": local_user(),
        }
        return re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), text)
