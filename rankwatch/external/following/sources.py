"""Logs that something else writes, wherever they are: FILE, HOST:PATH or slurm:JOBID."""

import glob
import os
import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from rankwatch.backends.agent.tailing import rotation_of
from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.link import NodeError
from rankwatch.backends.protocol.files import Files
from rankwatch.backends.protocol.tailing import Tailing
from rankwatch.errors import InputError, RankwatchError
from rankwatch.external.following import kept
from rankwatch.hosts.host import LOCALHOST, Host
from rankwatch.hosts.parse import parse_spec
from rankwatch.metrics.log_files import STANDARD_INPUT, LogFile, expand, read_log_files
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.source import Source
from rankwatch.structs import replace

HERE = Host(LOCALHOST)
_REMOTE = re.compile(r"(?s)((?:\[[^\]/]*\]|[^/:\[\]*?])+):(.*)")


class Location(NamedTuple):
    host: Host
    path: str  # or a glob
    cwd: str | None = None  # where the job works, if that is known

    @property
    def name(self) -> str:
        if self.path == STANDARD_INPUT and self.host.is_local:
            return "standard input"
        return self.path if self.host.is_local else f"{self.host.label}:{self.path}"


PIPED = Location(HERE, STANDARD_INPUT)


class HostLog(NamedTuple):
    host: Host
    path: str
    cwd: str | None
    reader: Source


def job_id_among(texts: list[str]) -> str | None:
    """`slurm:train.log` is a file on a host of that name."""
    ids = [text.removeprefix("slurm:") for text in texts if re.fullmatch(r"slurm:[0-9]+([_+][0-9]+)?", text)]
    if ids and len(texts) > 1:
        raise InputError(f"Give slurm:{ids[0]} alone, with no other source.")
    return ids[0] if ids else None


def is_here(text: str) -> bool:
    """As with scp, a colon before any slash names a host. A file of that very name wins."""
    return os.path.lexists(text) or not _REMOTE.fullmatch(text)


def parse_sources(texts: Sequence[str]) -> list[Location]:
    """HOST may be a range, as in node[1-4]:train.log."""
    locations = []
    for text in texts:
        if is_here(text) or not (found := _REMOTE.fullmatch(text)):
            locations.append(Location(HERE, text))
        elif not found[2]:
            raise InputError(f"{text} names no file. Give a path after the colon, as in {text}train.log.")
        else:
            locations += [Location(replace(host, slots=None), found[2]) for host in parse_spec(found[1], text)]
    return list(dict.fromkeys(locations))


async def check_sources(fleet: Fleet, locations: Sequence[Location]) -> None:
    """Raises for a mistyped name, and when no host can be reached. A glob's files may come later."""

    async def look(location: Location) -> object:
        if location.host.is_local:
            return location == PIPED or os.path.lexists(os.path.expanduser(location.path))
        return await Tailing(fleet, location.host).expand(location.path)

    replies = await for_all(locations, look)
    errors = [reply for reply in replies if isinstance(reply, RankwatchError)]
    if errors and len(errors) == len(replies):
        raise errors[0]
    for location, reply in zip(locations, replies, strict=True):
        if not reply and not glob.has_magic(location.path):
            raise InputError(f"There is no file {location.name}. To wait for it, give a glob: '{location.name}*'.")


@asynccontextmanager
async def at_hand(
    fleet: Fleet, locations: Sequence[Location], may_lack: bool = False
) -> AsyncIterator[dict[str, Location]]:
    """Each file that the locations stand for, by a name that opens here. Those of other hosts are copies."""
    with tempfile.TemporaryDirectory(prefix="rankwatch-") as folder:
        found: dict[str, Location] = {}
        for location in locations:
            if location.host.is_local:
                with suppress(InputError) if may_lack else nullcontext():
                    found |= {name: location._replace(path=name) for name in expand([location.path])}
                continue
            paths = await Tailing(fleet, location.host).expand(location.path)
            if not (paths or may_lack):
                raise InputError(
                    f"There is no file {location.name}. Check the path; a relative one starts at the home."
                )
            for file in (location._replace(path=path) for path in paths):
                if file not in found.values():
                    found[await _copy(fleet, file, Path(folder, str(len(found))))] = file
        yield dict(_oldest_first(found))
        if not all(location.host.is_local for location in locations):
            kept.tidy(list(found))


def _oldest_first(found: dict[str, Location]) -> list[tuple[str, Location]]:
    """In the given order, but the parts that were rotated out of a log come before it."""
    places = {file: place for place, file in enumerate(found.values())}

    def order(entry: tuple[str, Location]) -> tuple[int, bool, int, str]:
        file = entry[1]
        log = file._replace(path=rotation_of(file.path) or "")
        if log not in places:
            return places[file], True, 0, ""
        count = re.fullmatch(r"\.(\d{1,3})(\.\w+)?", file.path.removeprefix(log.path))  # Counts go back; dates go on.
        return places[log], False, -int(count[1]) if count else 0, file.path

    return sorted(found.items(), key=order)


async def _copy(fleet: Fleet, file: Location, spare: Path) -> str:
    try:
        return str(await kept.fetch(Files(fleet, file.host), file.path, spare))
    except NodeError as error:
        raise InputError(f"Cannot read the log on {error}. Check the path.") from None


async def read_sources(
    fleet: Fleet,
    locations: Sequence[Location],
    formats: Formats,
    only: frozenset[str] | None = None,
    explains: bool = False,
    spills: bool = False,
) -> list[tuple[Location, LogFile]]:
    """Every point of each file. The options are as for `read_log_files`."""
    async with at_hand(fleet, locations) as found:
        names = {path: location.name for path, location in found.items()}
        files = read_log_files(list(found), formats, only, names, explains, spills)
        return [(found[file.path], file) for file in files]
