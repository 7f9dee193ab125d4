"""Reading `-H` and host files, in the forms that MPI, DeepSpeed, MXNet, PBS and Slurm use."""

import ipaddress
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from rankwatch.errors import InputError, did_you_mean
from rankwatch.hosts import saved
from rankwatch.hosts.host import LOCALHOST, Host, Identity
from rankwatch.hosts.ranges import MAX_HOSTS, expand
from rankwatch.structs import replace

MAX_SLOTS = 65_536
_MAX_MENTIONS = 4 * MAX_HOSTS  # bounds the work when ranges repeat the same hosts
_MAX_NAME = 255

_WORD = re.compile(r"(?:\[[^\[\]]*\]|[^\s,])+")
_NAME = re.compile(r"\w[\w.+%-]*")
_USER = re.compile(r"\w[\w.@\\$-]*")
_BRACKETED_ADDRESS = re.compile(r"\[([^\]:]*:[^\]]*)\](?::(.*))?")
_OPTIONS = ("slots", "port", "user")
# Open MPI and MPICH write these. They say nothing about where a rank goes.
_IGNORED_OPTIONS = ("max_slots", "max-slots", "ifhn", "binding")


class _HostList:
    """Hosts in the order of their first mention. Mentions add up to slots."""

    def __init__(self) -> None:
        self._hosts: dict[Identity, Host] = {}
        self._mentions = 0

    def add(self, hosts: Iterable[Host], times: int = 1) -> None:
        for host in hosts:
            if known := self._hosts.get(host.identity):
                host = replace(known, slots=(known.slots or 1) + (host.slots or 1) * times)
            elif times > 1:
                host = replace(host, slots=(host.slots or 1) * times)
            if (host.slots or 0) > MAX_SLOTS:
                raise InputError(f"the slots of {host.name} add up to over {MAX_SLOTS:,}. Give it fewer.")
            self._hosts[host.identity] = host
            self._mentions += 1
            if len(self._hosts) > MAX_HOSTS:
                raise InputError(f"the list passes the limit of {MAX_HOSTS:,} hosts. Shorten it.")
            if self._mentions > _MAX_MENTIONS:
                raise InputError(f"the list names hosts over {_MAX_MENTIONS:,} times. Use slots=N for repeats.")

    def finish(self, place: str) -> list[Host]:
        if not self._hosts:
            raise InputError(f"{place} names no host. Name at least one, such as node1 or localhost.")
        return list(self._hosts.values())


def parse_spec(text: str, place: str = "-H") -> list[Host]:
    """Hosts apart by commas or spaces: `a,b`, `node[01-16,20]`, `user@host port=2222`, `@saved-list`."""
    hosts = _HostList()
    for entry in _entries(text):
        try:
            is_saved = entry[0].startswith("@") and len(entry) == 1
            hosts.add(saved.enabled(entry[0][1:]) if is_saved else _parse_entry(entry))
        except InputError as error:
            raise InputError(f"{place}: {_quote(' '.join(entry))}: {error}") from None
    return hosts.finish(place)


def parse_file_text(text: str, place: str) -> list[Host]:
    """A host file's hosts. `place` names the file in errors."""
    lines = [line.partition("#")[0].strip() for line in text.replace("\ufeff", "").split("\n")]
    hosts = _HostList()
    # PBS repeats a line for each core, so each different line is read once.
    for line, times in Counter(lines).items():
        try:
            entries = list(_entries(line))
            if len(entries) > 1 and "," not in line:
                raise InputError(f"{_quote(entries[1][0])} follows the host. Write one host a line: NAME slots=N.")
            for entry in entries:
                hosts.add(_parse_entry(entry), times)
        except InputError as error:
            raise InputError(f"{place}, line {lines.index(line) + 1}: {_quote(line)}: {error}") from None
    return hosts.finish(place)


def _quote(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _entries(text: str) -> Iterator[list[str]]:
    """Each host's word, with the KEY=VALUE words after it."""
    entry: list[str] = []
    for word in _WORD.findall("=".join(part.strip() for part in text.split("="))):
        if entry and "=" not in word:
            yield entry
            entry = []
        entry.append(word)
    if entry:
        yield entry


def _parse_entry(entry: list[str]) -> list[Host]:
    if "=" in entry[0]:
        raise InputError("a host's name must come first, and a space before each option: NAME slots=N.")
    if len(entry[0]) > 16 * MAX_HOSTS:
        raise InputError("it is too long for a host or a range. Check that this is a host list.")
    options = _parse_options(entry[1:])
    user, at, address = entry[0].rpartition("@")
    names, slots = _parse_address(address)
    for key, value in (("user", user if at else None), ("slots", slots)):
        if value is not None and options.setdefault(key, value) != value:
            raise InputError(f"it gives two values for {key}. Keep one.")
    if "user" in options and not _USER.fullmatch(options["user"]):
        raise InputError(f"{_quote(options['user'])} is not a user name. Write USER@HOST.")
    port = _count(options, "port", 65_535)
    slot_count = _count(options, "slots", MAX_SLOTS)
    return [Host(name, options.get("user"), port, slot_count) for name in names]


def _parse_options(words: list[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    for word in words:
        key, _, value = word.partition("=")
        key = key.lower()
        if key not in _OPTIONS + _IGNORED_OPTIONS:
            hint = did_you_mean(key[:80], list(_OPTIONS))
            raise InputError(f"there is no option {_quote(key)}.{hint} The options are slots=, port= and user=.")
        if options.setdefault(key, value) != value:
            raise InputError(f"it gives two values for {key}. Keep one.")
    return options


def _count(options: dict[str, str], key: str, limit: int) -> int | None:
    text = options.get(key)
    if text is None:
        return None
    if not (re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= limit):
        raise InputError(f"{key} must be a whole number from 1 to {limit:,}, not {_quote(text)}.")
    return int(text)


def _parse_address(text: str) -> tuple[list[str], str | None]:
    """The names in `node[1-4]:8`, `::1` or `[::1]:8`, and the slots after the colon."""
    if found := _BRACKETED_ADDRESS.fullmatch(text):
        return [_ipv6(found[1])], found[2]
    if text.count(":") > 1:
        return [_ipv6(text)], None
    pattern, colon, slots = text.partition(":")
    _check_length(re.sub(r"\[[^\[\]]*\]", "0", pattern))  # Before it is multiplied.
    return [_name(name) for name in expand(pattern)], slots if colon else None


def _ipv6(text: str) -> str:
    try:
        zone = ipaddress.IPv6Address(text).scope_id
    except ValueError:
        raise InputError("it is neither NAME:SLOTS nor an IPv6 address. A port is written NAME port=N.") from None
    if zone and not _NAME.fullmatch(zone):
        raise InputError(f"{_quote(zone)} is not the name of an interface. Write fe80::1%eth0.")
    return text


def _check_length(name: str) -> None:
    if len(name) > _MAX_NAME:
        raise InputError(f"a host's name has at most {_MAX_NAME} characters. Check that this is a host list.")


def _name(name: str) -> str:
    _check_length(name)
    if name.startswith("-"):
        raise InputError("a host's name cannot start with '-', which ssh would take for an option. Remove it.")
    if name.isdigit():
        raise InputError("a number is not a host's name. For a count, write NAME slots=N.")
    if not _NAME.fullmatch(name):
        raise InputError("it is not a host's name. Use letters, digits, '.', '-' and '_'.")
    return LOCALHOST if name.lower() == LOCALHOST else name
