"""What a test of hosts gives. None is not measured; GB and MB are 10^9 and 10^6 bytes."""

from msgspec import Struct

from rankwatch.typed_json import Document, to_json


class LinkFigures(Struct, frozen=True):
    """One direction between two hosts."""

    sender: str
    receiver: str
    gb_per_s: float | None = None
    latency_ms: float | None = None
    error: str | None = None
    same_machine: bool = False  # then it is compared with nothing
    all_reduce_gb_per_s: float | None = None
    all_reduce_backend: str | None = None
    all_reduce_error: str | None = None


class HostFigures(Struct, frozen=True):
    name: str
    address: str | None = None
    cpu_mb_per_s: float | None = None
    disk_mb_per_s: float | None = None
    disk_error: str | None = None
    error: str | None = None  # why it could not be tested


class HostSuspect(Struct, frozen=True):
    host: str
    reason: str


class LoadReport(Struct, frozen=True):
    links: tuple[LinkFigures, ...]
    hosts: tuple[HostFigures, ...]
    suspects: tuple[HostSuspect, ...] = ()
    notes: tuple[str, ...] = ()

    def to_json(self) -> Document:
        document: Document = to_json(self)
        links = [{"from": link.pop("sender"), "to": link.pop("receiver"), **link} for link in to_json(self.links)]
        return document | {"links": links}
