"""Logs that grow, and following them."""

from contextlib import asynccontextmanager

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transports.choose import make_transport
from rankwatch.external.following.follower import Follower
from rankwatch.external.following.sources import parse_sources
from rankwatch.metrics.parsing.catalog import log_formats
from tests.lab import eventually

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nOSError: no such shard\n'


def lines(steps):
    return "".join(f"step {step} loss={1 / step:.6f}\n" for step in steps)


def append(path, text):
    with path.open("a") as log:
        log.write(text)


@asynccontextmanager
async def following(*sources, config=None, **options):
    async with (
        Fleet(make_transport("asyncssh", config)) as fleet,
        Follower(fleet, parse_sources(list(map(str, sources))), log_formats(None, []), **options) as follower,
    ):
        await eventually(lambda: follower.is_warm)
        yield follower
