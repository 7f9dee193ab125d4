"""The metrics files that are certainly an attempt's own, and those that the user has named."""

import contextlib
import os
import re
import socket
import time
from typing import Dict, List, Tuple

from . import integrity, metric_files, process_tree, procs
from .light import shapes
from .part import Part

_CLOCK_SLACK_S = 2
_MOST_FILES = 64
Seen = Dict[int, Tuple[int, float]]  # by pid: the process's rank, and when it last lived
_seen: Dict[str, Seen] = {}  # by a part's token


def look(part: shapes.Part, named: List[str], known: Dict[str, int], searches: bool) -> List[Dict[str, object]]:
    """`known` gives the rank of each file found earlier. With `searches`, the working folder is gone through."""
    own = Part(**part)
    state = own.state()
    if not state or state["boot_id"] != procs.boot_id():
        return []
    began = time.time() - (time.monotonic() - state["began"]) - _CLOCK_SLACK_S
    seen = _seen.setdefault(own.token_for(""), {})
    found = dict(_held_open(own, state, seen), **known)
    candidates = [path for pattern in named for path in _expand(pattern, state["cwd"]) if _is_newer(path, began)]
    for path in candidates + (list(metric_files.walk(state["cwd"])) if searches else []):
        # TensorBoard's writers name a file events.out.tfevents.TIME.HOST.PID.N.
        signed = re.search(r"tfevents\.(\d+)\.{}\.(\d+)\.\d+".format(re.escape(socket.gethostname())), path)
        if signed and int(signed.group(2)) in seen:
            rank, lived_until = seen[int(signed.group(2))]
            if int(began) <= int(signed.group(1)) <= lived_until + _CLOCK_SLACK_S:  # Another may have had its pid.
                found.setdefault(path, rank)
    # Beside the job's own event files, a named folder may hold those of other jobs.
    has_own_events = any(metric_files.is_events(path) and found.get(path, -1) >= 0 for path in candidates)
    for path in candidates:
        if not (has_own_events and metric_files.is_events(path)):
            found.setdefault(path, -1)
    reports = []
    for path in sorted(found, key=metric_files.natural_order)[-_MOST_FILES:]:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            reports.append({"path": path, "rank": found[path], "size": status.st_size, "mtime": status.st_mtime})
    return reports


def _held_open(part: Part, state: shapes.State, seen: Seen) -> Dict[str, int]:
    """Also adds the attempt's processes to `seen`."""
    for key, record in state["processes"].items():
        ended_ago = time.monotonic() - record["ended"] if "ended" in record else 0
        seen[record["pid"]] = (seen.get(record["pid"], (_rank_in(key), 0))[0], time.time() - ended_ago)
    found = {}
    for pid, badge in sorted(process_tree.latest(1).badges().items(), reverse=True):
        if (badge.secret, badge.part) == (part.token, str(part.index)) and not badge.is_keeper:
            printed = procs.variable(pid, "RANK") or ""
            rank = int(printed) if printed.isdecimal() else _rank_in(badge.key)
            seen[pid] = (rank, time.time())
            for descriptor, path in procs.open_files(pid).items():
                is_of_metrics = metric_files.is_events(path) or os.path.basename(path) in metric_files.TABLES
                if is_of_metrics and integrity.is_open_for_writing(pid, descriptor):
                    found[path] = rank
    return found


def _rank_in(key: str) -> int:
    role, _, rank = key.rpartition("-")
    return int(rank) if role == "worker" else 0


def _expand(pattern: str, cwd: str) -> List[str]:
    paths = metric_files.expand(pattern, cwd)
    return [os.path.realpath(path) for path in paths if os.path.isfile(path)]


def _is_newer(path: str, began: float) -> bool:
    """What was last written before the attempt began is an earlier job's."""
    try:
        return os.stat(path).st_mtime >= began
    except OSError:
        return False
