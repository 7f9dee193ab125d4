"""The host lists that there are to look at."""

import os

from msgspec import Struct

from rankwatch.errors import InputError
from rankwatch.hosts import saved
from rankwatch.hosts.host import LOCALHOST, Host
from rankwatch.hosts.resolve import allocation


class HostList(Struct, frozen=True):
    title: str
    hosts: tuple[Host, ...]
    name: str | None = None  # of a saved list
    disabled: frozenset[Host] = frozenset()
    problem: str | None = None  # why it could not be read

    @property
    def enabled(self) -> list[Host]:
        return [host for host in self.hosts if host not in self.disabled]


def host_lists() -> list[HostList]:
    """The allocation if we are in one, the saved lists, and this machine."""
    return [*_allocation(), *map(_saved, saved.names()), HostList("this machine", (Host(LOCALHOST),))]


def _allocation() -> list[HostList]:
    try:
        hosts = tuple(allocation(os.environ))
    except InputError as error:
        return [HostList("allocation", (), problem=str(error))]
    return [HostList("allocation", hosts)] if hosts else []


def _saved(name: str) -> HostList:
    try:
        members = saved.load(name)
    except InputError as error:
        return HostList(f"@{name}", (), name, problem=str(error))
    disabled = frozenset(member.host for member in members if member.disabled)
    return HostList(f"@{name}", tuple(member.host for member in members), name, disabled)
