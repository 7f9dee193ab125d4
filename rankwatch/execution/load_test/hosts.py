"""Logging in before a test: which hosts can take part, by which address, and which are in use."""

import asyncio
import ipaddress
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.backends.fleet import for_all
from rankwatch.backends.protocol.network import Network, NetworkIdentity
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.survey.connections import Connections
from rankwatch.execution.survey.rounds import Failure
from rankwatch.execution.survey.vitals import take_census
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.text import first_of

Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network


class Participant(Struct, frozen=True):
    host: Host
    address: str | None = None
    stack: str | None = None  # equal for two names of one machine
    runs: tuple[str, ...] = ()  # the ids of this user's live runs
    error: str | None = None  # why it cannot take part


def read_subnet(given: str) -> Subnet:
    try:
        return ipaddress.ip_network(given.strip(), strict=False)
    except ValueError:
        raise InputError(f"--subnet cannot be {given[:80]!r}: give one such as 10.1.0.0/16.") from None


async def gather_hosts(
    connections: Connections, hosts: Sequence[Host], subnet: Subnet | None = None
) -> list[Participant]:
    """It loads nothing yet."""

    async def look(host: Host) -> tuple[NetworkIdentity, tuple[str, ...]]:
        fleet = connections.fleet
        identity, census = await asyncio.gather(Network(fleet, host).identity(), take_census(fleet, host, None))
        return identity, census.live_runs

    replies = await for_all(hosts, lambda host: connections.ask(host, lambda _: look(host)))
    holders = defaultdict(set)  # by address: the machines that have it
    identities = [reply[0] for reply in replies if not isinstance(reply, RankwatchError)]
    for identity in identities:
        for address in identity.addresses:
            holders[address].add(identity.stack)
    is_one_machine = len({identity.stack for identity in identities}) == 1

    participants = []
    for host, reply in zip(hosts, replies, strict=True):
        if isinstance(reply, RankwatchError):
            participants.append(Participant(host, error=str(Failure.of(reply))))
        elif chosen := "127.0.0.1" if is_one_machine else _address(reply[0], holders, subnet):
            participants.append(Participant(host, chosen, reply[0].stack, reply[1]))
        else:
            within, has = f" in {subnet}" if subnet else "", ", ".join(reply[0].addresses) or "only loopback"
            participants.append(Participant(host, error=f"it has no address of its own{within} (it has {has})"))
    return participants


def _address(identity: NetworkIdentity, holders: Mapping[str, set[str]], subnet: Subnet | None) -> str | None:
    """Not one that several machines have, as they do on docker0."""
    own = (address for address in identity.addresses if len(holders[address]) == 1)
    return next((address for address in own if not subnet or ipaddress.ip_address(address) in subnet), None)


def busy_warning(participants: Sequence[Participant], all_reduce: bool = False) -> str | None:
    """What to tell the user before hosts with a live run are loaded."""
    if not (busy := [member for member in participants if member.runs]):
        return None
    runs = ", ".join(first_of(sorted({run for member in busy for run in member.runs}), 4))
    where = fold(member.host.label for member in busy)
    gpus = " The all-reduce takes some memory on the first GPU." if all_reduce else ""
    return f"A run is live on {where} ({runs}). The test will slow it, and it may lower the figures.{gpus}"
