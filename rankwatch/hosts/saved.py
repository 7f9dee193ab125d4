"""Named host lists, one JSON file each. `@name` in a spec stands for a list's enabled hosts."""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from rankwatch import files, settings
from rankwatch.errors import InputError, did_you_mean
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import MAX_HOSTS, fold
from rankwatch.locks import Lock
from rankwatch.structs import replace
from rankwatch.typed_json import to_json

_VERSION = 1
_LIST_NAME = re.compile(r"\w[\w.-]{0,49}")


class Member(Struct, frozen=True):
    host: Host
    disabled: bool = False


def names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.json") if _LIST_NAME.fullmatch(path.stem))


def load(name: str) -> list[Member]:
    """A list's hosts in order, the disabled ones too."""
    from rankwatch.typed_json import from_json

    path = _existing_path(name)
    try:
        document = json.loads(files.read_text(path, "saved host list", limit=64 << 20))
        if document["version"] > _VERSION:
            raise InputError(f"{path} was written by a newer rankwatch. Upgrade rankwatch to use it.")
        members = from_json(document["hosts"], list[Member])
        if not all(member.host.name and member.host.label.isprintable() for member in members):
            raise ValueError("a host's name is empty, or has a control character")
        return members
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        advice = f"Correct it, or run `rankwatch hosts remove {name}` and add its hosts again."
        raise InputError(f"{path} is damaged: {error}. {advice}") from None


def enabled(name: str) -> list[Host]:
    hosts = [member.host for member in load(name) if not member.disabled]
    if not hosts:
        raise InputError(f"Every host in @{name} is disabled. Run `rankwatch hosts enable {name} HOST`.")
    return hosts


def add(name: str, hosts: Sequence[Host]) -> None:
    """Append to a list, or make it. A host that is there keeps its place, and takes the slots given."""
    with _locked():
        members = {member.host.identity: member for member in (load(name) if _path(name).exists() else [])}
        for host in hosts:
            known = members.get(host.identity, Member(host))
            members[host.identity] = replace(known, host=replace(known.host, slots=host.slots or known.host.slots))
        if len(members) > MAX_HOSTS:
            raise InputError(f"@{name} would pass the limit of {MAX_HOSTS:,} hosts. Make a second list.")
        _store(name, list(members.values()))


def rewrite(name: str, hosts: Sequence[Host], was: str | None = None) -> None:
    """Make a list, or replace the one called `was`. Hosts that were disabled there stay so."""
    with _locked():
        if name != was and _path(name).exists():
            raise InputError(f"There is a list @{name} already. Choose another name, or edit that one.")
        disabled = {member.host.label for member in (load(was) if was else []) if member.disabled}
        _store(name, [Member(host, host.label in disabled) for host in hosts])
        if was and name != was:
            _path(was).unlink()


def remove(name: str, hosts: Sequence[Host]) -> None:
    """Take hosts out of a list. The list goes with its last host."""
    with _locked():
        members = load(name)
        chosen = _choose(name, members, hosts)
        _store(name, [member for member in members if member not in chosen])


def delete(name: str) -> None:
    with _locked():
        _existing_path(name).unlink()


def set_disabled(name: str, hosts: Sequence[Host], disabled: bool) -> None:
    with _locked():
        members = load(name)
        chosen = _choose(name, members, hosts)
        _store(name, [replace(member, disabled=disabled) if member in chosen else member for member in members])


def _choose(name: str, members: list[Member], hosts: Sequence[Host]) -> set[Member]:
    """The members meant: by label, or else by bare name whatever their user and port."""
    by_name: dict[str, list[Member]] = {}
    for member in members:
        by_name.setdefault(member.host.name, []).append(member)
    meant = by_name | {member.host.label: [member] for member in members}
    if absent := [host.label for host in hosts if host.label not in meant]:
        raise InputError(f"@{name} does not hold {fold(absent)}. See `rankwatch hosts list {name}`.")
    return {member for host in hosts for member in meant[host.label]}


def _folder() -> Path:
    return settings.home() / "hosts"


def _path(name: str) -> Path:
    if not _LIST_NAME.fullmatch(name):
        raise InputError(f"{name[:80]!r} cannot name a host list. Use up to 50 letters, digits, '.', '-' and '_'.")
    return _folder() / f"{name}.json"


def _existing_path(name: str) -> Path:
    path = _path(name)
    if not path.exists():
        hint = did_you_mean(name, names()) or f" `rankwatch hosts add {name} HOSTS` would make it."
        raise InputError(f"There is no saved host list {name!r}.{hint}")
    return path


def _store(name: str, members: list[Member]) -> None:
    if members:
        files.write_json(_path(name), {"version": _VERSION, "hosts": list(map(to_json, members))}, durable=True)
    else:
        _path(name).unlink(missing_ok=True)


def _locked() -> AbstractContextManager[None]:
    _folder().mkdir(parents=True, exist_ok=True)
    return Lock(_folder() / ".lock").waited_for()
