"""The agent: answers requests on its standard input until that ends.

A request names a public function of a module in this package: {"op": "files.read", "args": {...}}.
The frame's bytes, if any, are its `data` argument; a function that returns bytes has them sent as such.
"""

import importlib
import os
import threading
import time

from . import channel, wire
from .light import Any, Set

_FINISH_S = 120


def main() -> None:
    wire.write_all(1, wire.MARKER)
    kills: Set[threading.Thread] = set()
    for message, data in wire.read_frames(0):
        # A thread each: a hung disk or a long grace time must delay no other request.
        thread = threading.Thread(target=_answer, args=(message, data), daemon=True)
        thread.start()
        if message["op"].startswith(("ending.", "stale.end")):
            kills = {other for other in kills if other.is_alive()} | {thread}
    # A kill that has begun is carried through, even when its sender has gone.
    deadline = time.monotonic() + _FINISH_S
    for thread in kills:
        thread.join(max(0, deadline - time.monotonic()))
    os._exit(0)


def _answer(request: wire.Message, data: bytes) -> None:
    reply = {"id": request.get("id")}
    result: Any = None
    try:
        module, function = request["op"].split(".")
        arguments = dict(request["args"], data=data) if data else request["args"]
        result = getattr(importlib.import_module("." + module, __package__), function)(**arguments)
    except wire.Refusal as refusal:
        reply["error"] = str(refusal)
    except OSError as error:
        reply["error"] = wire.describe(error)
    except Exception:
        import traceback

        reply["error"] = "the agent failed, which is a bug in rankwatch:\n" + traceback.format_exc()
    if reply["id"] is None:
        return
    if isinstance(result, bytes):
        channel.send(dict(reply, data=True), result)
    else:
        channel.send(dict(reply, result=result))
