"""Claims on the nodes: they keep two launches off one GPU, and give the runs of `--wait` their order."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.claims import Claim, Claims
from rankwatch.backends.protocol.gpus import GpuSurvey
from rankwatch.execution.launch import gpu_choice
from rankwatch.execution.launch.gpu_choice import Device
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold_numbers
from rankwatch.text import plural, printable
from rankwatch.typed_json import from_json

_RELEASE_S = 3


class Turn(NamedTuple):
    """What a waiting run would take on one host, and what keeps it from that."""

    gpus: tuple[str, ...] | None
    obstacle: str = ""


async def claims_on(fleet: Fleet, host: Host) -> list[Claim]:
    found = []
    for record in await Claims(fleet, host).look():
        with contextlib.suppress(ValueError):
            found.append(from_json(record, Claim))
    return found


async def release(fleet: Fleet, run_id: str, attempt: int, hosts: Sequence[Host]) -> None:
    """Where a host cannot be told, the claim runs out by itself."""
    connected = [index for index, host in enumerate(hosts) if fleet.is_connected(host)]
    await for_all(connected, lambda index: Claims(fleet, hosts[index], _RELEASE_S).release(run_id, index, attempt))


def holders(claims: Sequence[Claim]) -> list[str]:
    return [claim.run for claim in claims if not claim.is_waiting]


def covers(claim: Claim, device: Device) -> bool:
    return claim.gpus is None or device.key in claim.gpus


def shared_with(chosen: Sequence[Device], others: Sequence[Claim]) -> str | None:
    """The warning for GPUs that were named outright, and that another run holds."""
    for claim in others:
        if not claim.is_waiting and (held := [device for device in chosen if covers(claim, device)]):
            return f"{_named(held)} also held by {_whose(claim)}. `--gpus free` or `--wait` avoids that."
    return None


def turn(spec: str | None, count: int | None, survey: GpuSurvey, others: Sequence[Claim], mine: Claim) -> Turn:
    """`spec` is that of `--gpus`; without one, the run wants the whole host. Raises if it can never be had."""
    ahead = [claim for claim in others if not claim.is_waiting or (claim.since, claim.run) < (mine.since, mine.run)]
    ahead.sort(key=lambda claim: (claim.is_waiting, claim.since))
    if spec == "free":
        return _turn_for_any(count, survey, ahead)
    wanted = gpu_choice.choose(spec, survey) if spec else gpu_choice.devices(survey) or []
    keys = tuple(device.key for device in wanted) if spec else None
    for claim in ahead:
        held = [device for device in wanted if covers(claim, device)]
        if claim.is_waiting and (held or not spec):
            return Turn(keys, f"{_whose(claim)} is ahead in the line")
        if not spec:
            return Turn(keys, f"{_whose(claim)} has not ended")
        if held:
            return Turn(keys, f"{_named(held)} held by {_whose(claim)}")
    used = [device for device in wanted if device.is_used]
    return Turn(keys, f"{_named(used)} in use" if used else "")


def _turn_for_any(count: int | None, survey: GpuSurvey, ahead: Sequence[Claim]) -> Turn:
    """While it waits, any GPU may become its own, so it keeps later runs from all of them."""
    there = gpu_choice.choose("all", survey)
    if survey.gpus is None or len(there) < (count or 1):
        gpu_choice.choose("free", survey, count)  # It raises, with the reason.
    free = [one for one in there if one.is_used is False and not any(covers(claim, one) for claim in ahead)]
    if len(free) >= (count or 1):
        return Turn(tuple(device.key for device in free[:count]))
    if first := next((claim for claim in ahead if claim.is_waiting), None):
        return Turn(None, f"{_whose(first)} is ahead in the line")
    return Turn(None, f"{len(free)} of {plural(len(there), 'GPU')} free, and it needs {count or 1}")


def _named(devices: Sequence[Device]) -> str:
    numbers = [device.gpu.index for device in devices if device.gpu]
    which = fold_numbers(numbers) if len(numbers) == len(devices) else ",".join(device.name for device in devices)
    return f"GPU {which} is" if len(devices) == 1 else f"GPUs {which} are"


def _whose(claim: Claim) -> str:
    return printable(f"run {claim.run[:20]} of {claim.user[:32]}")
