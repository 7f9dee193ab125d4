"""Reading the user's ssh config as `ssh -G` does.

asyncssh's reader parses every file again for each host, takes included files in no fixed order, and drops
StrictHostKeyChecking. Running `ssh -G` for each host costs about as much as the login. So we read the usual
forms once, here, and ask `ssh -G` only when a host meets a rule that we do not follow.
"""

import asyncio
import functools
import getpass
import glob
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rankwatch.backends.transport import HostError
from rankwatch.backends.transports.process import ProcessPipe
from rankwatch.backends.transports.system_ssh import ssh_command
from rankwatch.hosts.host import Host

Options = dict[str, list[str]]

_LINE = re.compile(r"\s*([^\s=#]+)\s*=?\s*(.*?)\s*")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|\S)+""")
_ADDED_UP = {"identityfile", "certificatefile", "sendenv"}
_WHOLE_LINE = {"proxycommand", "localcommand", "remotecommand", "knownhostscommand"}
_RIVAL = {"proxyjump": "proxycommand", "proxycommand": "proxyjump"}
_INCLUDE_DEPTH = 16


class ConfigError(Exception):
    """The ssh config cannot be used. The message names the place."""


class _AskSsh(Exception):
    """Only ssh itself can apply this rule."""


class _Rule(Struct):
    keyword: str
    words: list[str]
    included: "list[list[_Rule]]" = []


class SshConfig:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._asking = asyncio.Semaphore(16)

    async def options(self, host: Host) -> Options:
        """The host's options by lower-case keyword, always with `hostname`, `user` and `port`."""
        options = {key: [str(value)] for key, value in (("user", host.user), ("port", host.port)) if value}
        try:
            for rules in self._files:
                _apply(rules, host.name, options)
            if options.get("canonicalizehostname", ["no"])[0].lower() not in ("no", "false"):
                raise _AskSsh
        except _AskSsh:
            return await self._ask_ssh(host)
        return {"user": [getpass.getuser()], "port": ["22"], **options, "hostname": [_hostname(host.name, options)]}

    @functools.cached_property
    def _files(self) -> list[list[_Rule]]:
        own = Path.home() / ".ssh"
        if self._path:
            return [_read(self._path, own)]
        usual = (own / "config", Path("/etc/ssh/ssh_config"))
        return [_read(path, path.parent) for path in usual if os.access(path, os.R_OK)]

    async def _ask_ssh(self, host: Host) -> Options:
        async with self._asking:
            try:
                pipe = await ProcessPipe.start(host, ssh_command(self._path, host, "-G", "-T"))
            except HostError as error:
                raise ConfigError(f"its Match or Canonicalize rules need OpenSSH, but we {error.detail}") from None
            try:
                said = b""
                while more := await pipe.read():
                    said += more
                status, errors = await pipe.ending()
            finally:
                pipe.close()
        if status != 0:
            raise ConfigError(errors)
        options: Options = {}
        for line in os.fsdecode(said).splitlines():
            keyword, _, value = line.partition(" ")
            options.setdefault(keyword, []).extend(value.split() if keyword.endswith("knownhostsfile") else [value])
        return options


def matches(name: str, patterns: Iterable[str]) -> bool:
    found = [pattern for pattern in patterns if _wildcard(pattern.removeprefix("!")).fullmatch(name)]
    return bool(found) and not any(pattern.startswith("!") for pattern in found)


@functools.cache
def _wildcard(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."))


def _read(path: Path, base: Path, depth: int = 0) -> list[_Rule]:
    if depth > _INCLUDE_DEPTH:
        raise ConfigError(f"{path} includes itself")
    try:
        text = path.read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    rules = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (found := _LINE.fullmatch(line)):
            continue
        keyword = found[1].lower()
        try:
            rule = _Rule(keyword, [found[2]] if keyword in _WHOLE_LINE else _words(found[2]))
        except ValueError as error:
            raise ConfigError(f"{path} line {number}: {str(error).lower()}") from None
        if not any(rule.words):
            raise ConfigError(f"{path} line {number}: {found[1]} has no value")
        if keyword == "include":
            names = (name for word in rule.words for name in sorted(glob.glob(str(base / os.path.expanduser(word)))))
            rule.included = [_read(Path(name), base, depth + 1) for name in names if os.path.isfile(name)]
        rules.append(rule)
    return rules


def _words(text: str) -> list[str]:
    words: list[str] = []
    for word in _WORD.findall(text):
        if word.startswith("#"):
            break
        words += shlex.split(word) if re.search(r"""["']|\\[ \\]""", word) else [word]
    return words


def _apply(rules: list[_Rule], name: str, options: Options) -> None:
    active = True
    for rule in rules:
        if rule.keyword == "host":
            active = matches(name, rule.words)
        elif rule.keyword == "match":
            active = _criteria_hold(rule.words, name, options)
        elif not active:
            continue
        elif rule.keyword == "include":
            for included in rule.included:
                _apply(included, name, options)
        elif rule.keyword in _ADDED_UP:
            options[rule.keyword] = [*options.get(rule.keyword, ()), *rule.words]
        elif _RIVAL.get(rule.keyword) not in options:
            options.setdefault(rule.keyword, rule.words)


def _criteria_hold(words: list[str], name: str, options: Options) -> bool:
    if [word.lower() for word in words] == ["all"]:
        return True
    values = {
        "host": _hostname(name, options),
        "originalhost": name.lower(),
        "user": options.get("user", [getpass.getuser()])[0],
        "localuser": getpass.getuser(),
    }
    criteria = [word.lower() for word in words[::2]]
    if len(words) % 2 or any(criterion.removeprefix("!") not in values for criterion in criteria):
        raise _AskSsh
    return all(
        matches(values[criterion.removeprefix("!")], (text.lower() if "host" in criterion else text).split(","))
        != criterion.startswith("!")
        for criterion, text in zip(criteria, words[1::2], strict=True)
    )


def _hostname(name: str, options: Options) -> str:
    hostname = re.sub("%([h%])", lambda token: name if token[1] == "h" else "%", options.get("hostname", ["%h"])[0])
    return hostname if "%" in hostname else hostname.lower()  # An IPv6 zone keeps its case.
