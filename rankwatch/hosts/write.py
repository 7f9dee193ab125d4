"""Writing hosts so that they read back the same, in the same order."""

import itertools
import re
from collections.abc import Iterable

from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import expand, fold

_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")


def to_spec(hosts: Iterable[Host]) -> str:
    """For `-H`; it is also a host file's line."""
    return ",".join(entries(hosts))


def entries(hosts: Iterable[Host]) -> list[str]:
    """Such as `me@node[01-16] slots=8`. Neighbours share one where a range keeps their order."""
    written = []
    for (user, port, slots, _), alike in itertools.groupby(hosts, _kind):
        names = [host.name for host in alike]
        options = (f" slots={slots}" if slots else "") + (f" port={port}" if port else "")
        written += [(f"{user}@" if user else "") + word + options for word in _words(names)]
    return written


def _kind(host: Host) -> tuple[str | None, int | None, int | None, list[str]]:
    """Names of one kind differ only in their last number."""
    return host.user, host.port, host.slots, _LAST_NUMBER.split(host.name)


def _words(names: list[str]) -> list[str]:
    folded = fold(names)
    return [folded] if folded.count("[") == 1 and expand(folded) == names else names
