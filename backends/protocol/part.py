"""One host's part of an attempt."""

from msgspec import Struct

Machine = dict[str, str | int | float]
"""What tells a machine from another. Only the agent looks inside."""


class Part(Struct, frozen=True):
    root: str | None  # None for the node's own state folder
    run: str
    attempt: int
    index: int
    token: str
    machine: Machine | None = None  # where it was started; any other machine refuses requests about it
