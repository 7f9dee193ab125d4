"""Supervise in the background. rankwatch starts this itself."""

import argparse
import asyncio
import importlib

from rankwatch.errors import InputError
from rankwatch.supervisor.process import inherit

EXAMPLES = ["rankwatch supervise run k3v9xq2 --lock 3"]

# Each module has `async def supervise(name, inherited)`.
_KINDS = {
    "run": "rankwatch.supervisor.supervising",
    "sweep": "rankwatch.workflows.sweeps.supervising",
    "experiments": "rankwatch.workflows.experiments.batch",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=_KINDS)
    parser.add_argument("name")
    parser.add_argument("--lock", type=int, required=True)
    parser.add_argument("--client", type=int)
    parser.add_argument("--asks", action="store_true")


def run(args: argparse.Namespace) -> int:
    inherited = inherit(args.lock, args.client, args.asks)
    try:
        asyncio.run(importlib.import_module(_KINDS[args.kind]).supervise(args.name, inherited))
    except InputError:
        return 0  # It was removed meanwhile.
    return 0
