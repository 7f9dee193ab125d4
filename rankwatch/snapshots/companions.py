"""The files that belong with a snapshot, such as Caffe's solver state or MXNet's symbol."""

import glob
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rankwatch.profiles.catalog import load_profile
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.text import fill

# A snapshot's ending tells its framework, whatever profile launched it.
_PROFILES = {".caffemodel": "caffe", ".caffemodel.h5": "caffe", ".params": "mxnet"}
_TENSORFLOW = (".data-?????-of-?????", ".meta")


def placeholders(path: str, step: int | None) -> dict[str, Any]:
    stem = re.sub(r"(\.[A-Za-z]\w*)(\.h5)?$", "", path)
    return {
        "snapshot": path,
        "step": "" if step is None else step,
        "stem": stem,
        "prefix": re.sub(r"[-_]\d+$", "", stem),
        "h5": ".h5" if path.endswith(".h5") else "",
    }


def filled(resume: Mapping[str, Any], snapshot: Snapshot, *kinds: str) -> list[str]:
    """The paths that a [resume] table's lists of these kinds give."""
    names = placeholders(snapshot.path, snapshot.step)
    return [fill(template, names) for kind in kinds for template in resume.get(kind, [])]


def patterns(snapshots: Sequence[Snapshot], resume: Mapping[str, Any]) -> list[list[str]]:
    """For each snapshot, globs of the files that may belong with it."""
    tables = {ending: load_profile(name).resume for ending, name in _PROFILES.items()}

    def of(snapshot: Snapshot) -> list[str]:
        own = [resume, *(table for ending, table in tables.items() if snapshot.path.endswith(ending))]
        found = [glob.escape(path) for table in own for path in filled(table, snapshot, "needs", "companions")]
        if snapshot.path.endswith(".index"):
            found += [glob.escape(snapshot.path.removesuffix(".index")) + ending for ending in _TENSORFLOW]
        return found

    return list(map(of, snapshots))


def inside(snapshot_path: str, name: str) -> str:
    """A file of a snapshot, by its name in `snapshot_files.contents`."""
    return posixpath.join(snapshot_path, name) if name else snapshot_path
