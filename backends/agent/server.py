"""The agent: answers requests on its standard input until that ends.

A request names a public function of a module in this package: {"op": "files.read", "args": {...}}.
The frame's bytes, if any, are its `data` argument; a function that returns bytes has them sent as such.
A function in its module's CARRIED_THROUGH, such as a kill, is finished even when its sender has gone.
"""

import _thread  # `threading` is slow to import, and a launch waits for this module.
import os
import time

from . import channel, wire
from .light import Set

_FINISH_S = 120
_must_finish: Set[int] = set()  # requests, by their order of arrival


def main() -> None:
    wire.write_all(1, wire.MARKER)
    for number, (message, data) in enumerate(wire.read_frames(0)):
        _must_finish.add(number)
        # A thread each: a hung disk or a long grace time must delay no other request.
        _thread.start_new_thread(_answer, (number, message, data))
    deadline = time.monotonic() + _FINISH_S
    while _must_finish and time.monotonic() < deadline:
        time.sleep(0.01)
    os._exit(0)


def _answer(number: int, request: wire.Message, data: bytes) -> None:
    reply = {"id": request.get("id")}
    result: object = None
    try:
        module_name, function_name = request["op"].split(".")
        module = __import__(module_name, globals(), level=1)
        function = getattr(module, function_name)
        if function not in getattr(module, "CARRIED_THROUGH", ()):
            _must_finish.discard(number)
        result = function(**dict(request["args"], data=data) if data else request["args"])
    except wire.Refusal as refusal:
        reply["error"] = str(refusal)
    except OSError as error:
        reply["error"] = wire.describe(error)
    except Exception:
        import traceback

        reply["error"] = "the agent failed, which is a bug in rankwatch:\n" + traceback.format_exc()
    _must_finish.discard(number)
    if reply["id"] is None:
        return
    if isinstance(result, bytes):
        channel.send(dict(reply, data=True), result)
    else:
        channel.send(dict(reply, result=result))
