"""The frames that both ends of a channel exchange: two lengths, a JSON header, and raw bytes.

Text travels in the file system's encoding with surrogate escapes, so that an argument or a path
arrives as the same bytes whatever the two locales are.
"""

import os
import struct

from .light import Any, Dict, Iterator, List, Tuple, from_json, to_json

MARKER = b"\n\x00rankwatch agent 1\x00\n"
MAX_FRAME = 64 << 20
_LENGTHS = struct.Struct(">II")

Message = Dict[str, Any]
Frame = Tuple[Message, bytes]


class WireError(Exception):
    """The bytes are not frames."""


class Refusal(Exception):
    """A request that cannot be met. Its text is written for the user."""


def encode(message: Message, data: bytes = b"") -> bytes:
    text = to_json(message, ensure_ascii=False)
    try:
        header = os.fsencode(text)
    except UnicodeEncodeError:  # A job file may hold letters that this locale lacks.
        header = text.encode("utf-8", "surrogateescape")
    return _LENGTHS.pack(len(header), len(data)) + header + data


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, received: bytes) -> List[Frame]:
        """The frames that these bytes complete."""
        self._buffer += received
        frames = []
        while len(self._buffer) >= _LENGTHS.size:
            header_size, data_size = _LENGTHS.unpack_from(self._buffer)
            if header_size + data_size > MAX_FRAME:
                raise WireError("a frame claims {} bytes".format(header_size + data_size))
            split = _LENGTHS.size + header_size
            end = split + data_size
            if len(self._buffer) < end:
                break
            with memoryview(self._buffer) as view:
                header, data = bytes(view[_LENGTHS.size : split]), bytes(view[split:end])
            del self._buffer[:end]
            frames.append((_parse(header), data))
        return frames


def _parse(header: bytes) -> Message:
    try:
        message = from_json(os.fsdecode(header))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise WireError("a frame's header is no JSON object")
    return message


def read_frames(descriptor: int) -> Iterator[Frame]:
    """Frames from a blocking descriptor, until it ends."""
    decoder = Decoder()
    while True:
        try:
            received = os.read(descriptor, 1 << 16)
        except ConnectionError:
            return
        if not received:
            return
        yield from decoder.feed(received)


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def describe(error: OSError) -> str:
    return "{}: {}".format(error.filename, error.strerror) if error.filename else error.strerror or str(error)
