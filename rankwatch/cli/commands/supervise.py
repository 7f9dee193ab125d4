"""Supervise in the background. rankwatch starts this itself."""

import argparse
import asyncio
import importlib
import os

from rankwatch.errors import InputError

EXAMPLES = ["rankwatch supervise run k3v9xq2 --lock 3"]

# Each module has `async def supervise(name, lock)`, where `lock` is the descriptor of the lock that was handed down.
_KINDS = {
    "run": "rankwatch.supervisor.supervising",
    "sweep": "rankwatch.workflows.sweeps.control",
    "experiments": "rankwatch.workflows.experiments.batch",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=_KINDS)
    parser.add_argument("name")
    parser.add_argument("--lock", type=int, required=True)


def run(args: argparse.Namespace) -> int:
    os.set_inheritable(args.lock, False)
    try:
        asyncio.run(importlib.import_module(_KINDS[args.kind]).supervise(args.name, args.lock))
    except InputError:
        return 0  # It was removed meanwhile.
    return 0
