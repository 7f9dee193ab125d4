"""Being a supervisor: what `rankwatch supervise KIND NAME` does."""

import asyncio
import contextlib
import importlib

from rankwatch.errors import InputError
from rankwatch.supervisor.process import inherit

# Each module has `async def supervise(name, inherited)`.
KINDS = {
    "run": "rankwatch.supervisor.supervising",
    "sweep": "rankwatch.workflows.sweeps.supervising",
    "experiments": "rankwatch.workflows.experiments.batch",
}


def supervise(kind: str, name: str, lock: int, client: int | None, asks: bool) -> None:
    """Returns when nothing is left to supervise. `lock` and `client` are descriptors from the starting process."""
    inherited = inherit(lock, client, asks)
    with contextlib.suppress(InputError):  # It was removed meanwhile.
        asyncio.run(importlib.import_module(KINDS[kind]).supervise(name, inherited))
