"""Answer a rankwatch that was given --via this machine. That starts this itself, over SSH."""

import argparse
import asyncio

from rankwatch.api.revival import serve

EXAMPLES = ["rankwatch serve"]


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    asyncio.run(serve())
    return 0
