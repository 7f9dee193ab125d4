"""The stream of a part's logs, traces and facts."""

from collections.abc import Callable

from msgspec import Struct

from rankwatch.backends.link import Link
from rankwatch.backends.protocol.facts import PartFacts
from rankwatch.backends.protocol.part import Part
from rankwatch.typed_json import from_json

Chunks = tuple[tuple[str, int, int], ...]
"""Each is a file's name, an offset and a length. The event's frame has their bytes."""


class StreamEvent(Struct, frozen=True):
    """It has facts, or chunks, or an error."""

    facts: PartFacts | None = None
    chunks: Chunks = ()
    error: str | None = None
    is_other_machine: bool = False  # the error is that the part was started elsewhere


class PartStream:
    """`offsets` names each file to follow, with how much of it we have."""

    def __init__(
        self, link: Link, part: Part, offsets: dict[str, int], receive: Callable[[StreamEvent, bytes], None]
    ) -> None:
        self._link = link
        self._number = link.listen(lambda message, data: receive(from_json(message, StreamEvent), data))
        link.tell("following.follow", stream=self._number, part=part, offsets=offsets)

    def acknowledge(self, count: int) -> None:
        """The agent waits when too many bytes are unacknowledged."""
        self._link.tell("following.acknowledge", stream=self._number, count=count)

    def close(self) -> None:
        self._link.ignore(self._number)
        self._link.tell("following.stop", stream=self._number)
