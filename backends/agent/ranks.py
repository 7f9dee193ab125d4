"""The ranks that a part's workers have started themselves, as profiles/inject/rankwatch_rank.py records them."""

import contextlib
import os
import time

from . import procs
from .light import Dict, List, from_json, shapes
from .part import Part


def claims(part: Part) -> Dict[str, shapes.RankClaim]:
    """By key. A worker that is a rank itself, under another number than it was given, has one too."""
    found = {}
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(part.path("ranks"))):
            if name.endswith(".json"):
                with contextlib.suppress(OSError, ValueError), open(part.path("ranks", name)) as file:
                    found[name[: -len(".json")]] = from_json(file.read())
    return found


def records(part: Part, state: shapes.State) -> Dict[str, shapes.Record]:
    """The keeper's records of its processes, and one like them for each rank that was found. Those have a `claim`."""
    found = {key: record.copy() for key, record in state["processes"].items()}
    for key, claim in claims(part).items():
        if key not in found:
            found[key] = {"pid": claim["pid"], "started": claim["ticks"] / procs.TICKS, "is_found": True}
            found[key].update(_end_of(part, key, claim["pid"]))
        found[key]["claim"] = claim
    return found


def _end_of(part: Part, key: str, pid: int) -> shapes.Record:
    path = part.path("ranks", "%d.exit" % pid)
    try:
        with open(path) as file:
            code, ended = file.read().split()
        written = os.stat(path).st_mtime
    except (OSError, ValueError):
        return {}
    ended_by = part.marks(key, written) + part.marks(None, written)
    return {"exit_code": int(code), "ended": float(ended), "ended_by": ended_by[:1]}


def superseded(found: Dict[str, shapes.Record]) -> List[str]:
    """The keys of the ranks that had ended before the last one here began: their launcher has gone on without them."""
    latest = max((record["claim"]["at"] for record in found.values() if "claim" in record), default=0)
    return [key for key, record in found.items() if "is_found" in record and record.get("ended", latest) < latest]


def note_exit(part: Part, pid: int, code: int) -> None:
    """The keeper has reaped an orphan, which may have been a rank."""
    with contextlib.suppress(OSError), open(part.path("ranks", "%d.exit" % pid), "r+") as file:
        if not file.read():
            file.write("{} {}\n".format(code, time.monotonic()))


def logged(part: Part) -> int:
    return sum(map(part.log_size, claims(part)))
