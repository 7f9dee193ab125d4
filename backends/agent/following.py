"""Sending a part's logs, traces and facts as they change: by byte offset, in batches, fairly, with back-pressure."""

import contextlib
import os
import threading
import time

from . import channel, wire
from .facts import Observer
from .light import Dict, List, Tuple, shapes
from .machine import OtherMachine
from .part import Part, size_of

_TICK_S = 0.2
_FACTS_EVERY_S = 1.0
_GOLDEN_RATIO = 0.618  # Its multiples are spread evenly, however many there are.
_BATCH = 1 << 20
# Little enough that a reply, such as a kill's, never waits long behind a flood of log.
_WINDOW = 4 * _BATCH

_followers: Dict[int, "Follower"] = {}


def follow(stream: int, part: shapes.Part, offsets: Dict[str, int]) -> None:
    """Start sending events. `offsets` names each file to follow, and how much of it the other side has."""
    try:
        _followers[stream] = Follower(stream, Part(**part), offsets)
    except (OSError, wire.Refusal) as error:
        channel.send({"stream": stream, "error": str(error), "is_other_machine": isinstance(error, OtherMachine)})
        return
    threading.Thread(target=_followers[stream].run, daemon=True).start()


def acknowledge(stream: int, count: int) -> None:
    follower = _followers.get(stream)
    if follower:
        with follower.changed:
            follower.in_flight -= count
            if follower.is_behind:
                follower.changed.notify()


def stop(stream: int) -> None:
    _followers.pop(stream, None)


class Tail:
    """One file, as the stream of all the bytes ever written to it."""

    def __init__(self, path: str, sent: int) -> None:
        self.path = path
        self.sent = sent
        self.size = 0
        # A job that writes to /dev/stderr by name truncates its log. This is where the file now starts in the stream.
        self.base = 0
        with contextlib.suppress(OSError, ValueError), open(path + ".base") as file:
            self.base = min(sent, int(file.read()))

    def unsent(self) -> int:
        self.size = size_of(self.path)
        if 0 < self.size < self.sent - self.base:
            self.base = self.sent
            with contextlib.suppress(OSError), open(self.path + ".base", "w") as file:
                file.write(str(self.base))
        return max(0, self.base + self.size - self.sent)

    def read(self, count: int) -> bytes:
        with open(self.path, "rb", 0) as file:
            data = os.pread(file.fileno(), count, self.sent - self.base)
        self.sent += len(data)
        return data


class Follower:
    def __init__(self, stream: int, part: Part, offsets: Dict[str, int]) -> None:
        self.stream = stream
        self.part = part
        self.observer = Observer(part)
        self.tails = {name: Tail(part.path(name), offset) for name, offset in offsets.items()}
        self.changed = threading.Condition()
        self.in_flight = 0
        self.is_behind = False

    def run(self) -> None:
        try:
            self._follow()
        except (OSError, wire.Refusal) as error:
            channel.send({"stream": self.stream, "error": str(error)})

    def _follow(self) -> None:
        facts_at, exits, beats, has_caught_up = -_FACTS_EVERY_S, -1, 0, False
        # Hosts begin together. Each takes a beat of its own, so that their reports do not come in bursts.
        phase, pause = self.part.index * _GOLDEN_RATIO % 1 * _FACTS_EVERY_S, _TICK_S
        while self.stream in _followers:
            earlier, exits = exits, self._count_exits()
            due = exits != earlier or time.monotonic() - facts_at >= _FACTS_EVERY_S
            # Facts are taken before the logs and sent after them: an exit arrives behind the last words.
            facts = self.observer.facts() if due else None
            was_behind = self.is_behind
            self._send_batch(with_traces=due or was_behind)
            if was_behind and not self.is_behind and not facts and not has_caught_up:
                facts = self.observer.facts()  # Somebody is waiting to hear that the backlog is in.
                self._send_batch(with_traces=True)
            has_caught_up = has_caught_up or bool(facts and not self.is_behind)
            if facts:
                facts_at, beats = time.monotonic(), beats + 1
                if beats == 1:
                    facts_at, pause = facts_at - phase, -phase % _TICK_S
                channel.send({"stream": self.stream, "facts": dict(facts, behind=self.is_behind)})
                if beats % 3 == 1:
                    self._show_attached(beats)
            with self.changed:
                if not self.is_behind or self.in_flight >= _WINDOW:
                    self.changed.wait(pause)
            pause = _TICK_S

    def _count_exits(self) -> int:
        try:
            with open(self.part.path("state.json"), "rb", 0) as file:
                return file.read().count(b'"ended"')
        except OSError:
            return 0

    def _show_attached(self, beats: int) -> None:
        """The keeper takes a changing size for someone watching. A size needs neither disk space nor a clock."""
        with contextlib.suppress(OSError), open(self.part.path("attached"), "ab") as file:
            file.truncate(beats % 1000)

    def _send_batch(self, with_traces: bool) -> None:
        waiting = []
        for name, tail in self.tails.items():
            if with_traces or name.endswith(".log"):
                unsent = tail.unsent()
                if unsent:
                    waiting.append((unsent, name))
                    self.observer.note_size(name[: -len(".log")], tail.size)
        room = _BATCH if self.in_flight < _WINDOW else 0
        chunks: List[Tuple[str, int, int]] = []
        pieces = []
        self.is_behind = sum(unsent for unsent, _ in waiting) > room
        # The smallest go first, and each may have an equal share of what is left: a flood starves nobody.
        for taken, (unsent, name) in enumerate(sorted(waiting) if room else []):
            offset = self.tails[name].sent
            pieces.append(self.tails[name].read(min(unsent, room // (len(waiting) - taken))))
            chunks.append((name, offset, len(pieces[-1])))
            room -= len(pieces[-1])
        if chunks:
            data = b"".join(pieces)
            with self.changed:
                self.in_flight += len(data)
            channel.send({"stream": self.stream, "chunks": chunks}, data)
