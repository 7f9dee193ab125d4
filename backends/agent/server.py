"""The agent: answers requests on its standard input until that ends.

A request names a public function of a module in this package: {"op": "files.read", "args": {...}}.
The frame's bytes, if any, are its `data` argument; a function that returns bytes has them sent as such.
A function in its module's CARRIED_THROUGH, such as a kill, is finished even when its sender has gone.
"""

import os
import threading
import time

from . import channel, wire
from .light import List

_FINISH_S = 120


def main() -> None:
    wire.write_all(1, wire.MARKER)
    pending: List[threading.Event] = []
    for message, data in wire.read_frames(0):
        may_be_dropped = threading.Event()
        pending = [event for event in pending if not event.is_set()] + [may_be_dropped]
        # A thread each: a hung disk or a long grace time must delay no other request.
        threading.Thread(target=_answer, args=(message, data, may_be_dropped), daemon=True).start()
    deadline = time.monotonic() + _FINISH_S
    for event in pending:
        event.wait(max(0, deadline - time.monotonic()))
    os._exit(0)


def _answer(request: wire.Message, data: bytes, may_be_dropped: threading.Event) -> None:
    reply = {"id": request.get("id")}
    result: object = None
    try:
        module_name, function_name = request["op"].split(".")
        module = __import__(module_name, globals(), level=1)
        function = getattr(module, function_name)
        if function not in getattr(module, "CARRIED_THROUGH", ()):
            may_be_dropped.set()
        result = function(**dict(request["args"], data=data) if data else request["args"])
    except wire.Refusal as refusal:
        reply["error"] = str(refusal)
    except OSError as error:
        reply["error"] = wire.describe(error)
    except Exception:
        import traceback

        reply["error"] = "the agent failed, which is a bug in rankwatch:\n" + traceback.format_exc()
    may_be_dropped.set()
    if reply["id"] is None:
        return
    if isinstance(result, bytes):
        channel.send(dict(reply, data=True), result)
    else:
        channel.send(dict(reply, result=result))
