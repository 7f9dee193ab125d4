"""A part whose ranks mpirun or torchrun starts. See stubs.py."""

import json
import os
import shlex
import sys
import time
from typing import Dict, List, Optional

from . import loader
from .light import shapes
from .part import Part

_STUBS = ("wait", "rank", "python", "remote")


def install(part: Part, ranks: List[int]) -> None:
    os.makedirs(part.path("stubs"), exist_ok=True)
    with open(part.path("stubs", "stubs.py"), "wb") as file:
        file.write(loader.importer().source("stubs"))
    for name in _STUBS:
        words = [sys.executable, "-I", "-S", part.path("stubs", "stubs.py"), name, part.folder]
        with open(part.path("stubs", name), "wb") as file:
            file.write(os.fsencode('#!/bin/sh\nexec {} "$@"\n'.format(" ".join(map(shlex.quote, words)))))
        os.chmod(part.path("stubs", name), 0o700)
    for rank in ranks:
        os.mkfifo(part.path("stubs", "worker-%d.fifo" % rank), 0o600)


def daemons(part: shapes.Part, names: List[str], seconds: float) -> Dict[str, object]:
    """The `commands` that mpirun wants run on the hosts that it knows by these names; else None, and what it `said`."""
    target, deadline = Part(**part), time.monotonic() + seconds
    paths = [target.path("stubs", name + ".daemon") for name in names]
    while not all(map(os.path.exists, paths)):
        if time.monotonic() > deadline or "ended" in (target.state() or {})["processes"]["scheduler-0"]:
            with open(target.path("scheduler-0.log"), "rb") as log:
                return {"commands": None, "said": os.fsdecode(log.read(2000))}
        time.sleep(0.02)
    commands: List[Optional[str]] = []
    for path in paths:
        with open(path) as file:
            commands.append(json.load(file))
        os.unlink(path)
    return {"commands": commands}
