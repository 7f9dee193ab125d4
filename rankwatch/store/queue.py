"""What is stored of a run that waits for its machines, under `--slurm` or `--wait`."""

import time

from msgspec import Struct, field

from rankwatch.hosts.host import Host
from rankwatch.store.attempt import End


class Ticket(Struct, frozen=True):
    """A place in a queue. It is spent once its attempt exists."""

    attempt: int
    automatic: bool = False
    since: float = field(default_factory=time.time)
    end: End | None = None  # why it left the queue without starting


class Allocation(Struct, frozen=True):
    """The nodes that Slurm gave the run last. A job that is requeued keeps its id, and counts its `restarts`."""

    job: str
    restarts: int
    hosts: list[Host]
    first_attempt: int
