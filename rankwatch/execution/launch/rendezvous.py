"""The address at which every host can reach the first. An ssh alias, or the address that we use, may not be it."""

import asyncio
from collections.abc import Mapping, Sequence

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.network import Network
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.attempt import Place
from rankwatch.structs import replace

LOOPBACK = "127.0.0.1"
_DISCARD_PORT = 9


def needs(launch: LaunchTable, *names: str) -> bool:
    """Whether a launch must fail without one of these placeholders."""
    return _uses(launch.env, names) or _uses(launch.launcher_env, names)


def wants(launch: LaunchTable, *names: str) -> bool:
    """Whether any of the profile's variables use one of these placeholders."""
    return needs(launch, *names) or _uses(launch.defaults, names)


def _uses(variables: Mapping[str, object], names: Sequence[str]) -> bool:
    return any(f"{{{name}}}" in str(value) for value in variables.values() for name in names)


async def with_addresses(
    launch: LaunchTable, fleet: Fleet, hosts: list[Host], places: list[Place], chosen: str | None
) -> list[Place]:
    """The addresses stay None where the profile can do without, and none is found."""
    port = places[0].port
    places = [replace(place, port=port) for place in places]
    if not wants(launch, "address", "own_address"):
        return places
    try:
        address, own = await find_addresses(fleet, hosts, int(port or _DISCARD_PORT), chosen)
    except RankwatchError:
        if needs(launch, "address", "own_address"):
            raise
        return places
    return [replace(place, address=address, own_address=own[index]) for index, place in enumerate(places)]


async def find_addresses(fleet: Fleet, hosts: list[Host], port: int, chosen: str | None) -> tuple[str, list[str]]:
    """The first host's address, and each host's own address on its route there."""
    if not chosen and len(hosts) == 1:
        return LOOPBACK, [LOOPBACK]
    identities = await asyncio.gather(*(Network(fleet, host).identity() for host in hosts))
    if not chosen and len({identity.stack for identity in identities}) == 1:
        return LOOPBACK, [LOOPBACK] * len(hosts)
    candidates = (chosen,) if chosen else identities[0].addresses
    if not candidates:
        raise RankwatchError(f"{hosts[0].label} has only a loopback address. Put another host first.")
    routes = await asyncio.gather(*(Network(fleet, host).routes(candidates, port) for host in hosts))
    # A bridge such as docker0 has one address on every host, where it answers for the wrong machine.
    others = {a for identity in identities if identity.stack != identities[0].stack for a in identity.addresses}
    routed = [a for a in candidates if all(a in found for found in routes) and (chosen or a not in others)]
    # A firewall may drop what is sent to a closed port, so no answer does not rule an address out.
    address = max(routed, key=lambda a: sum(found[a].answers for found in routes), default=None)
    if address is None:
        cut_off = next((h for h, found in zip(hosts, routes, strict=True) if len(found) < len(candidates)), hosts[-1])
        tried = ", ".join(candidates)
        raise RankwatchError(f"{cut_off.label} has no route to {hosts[0].label} ({tried}). Name one with --address.")
    return address, [found[address].own for found in routes]
