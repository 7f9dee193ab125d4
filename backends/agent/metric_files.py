"""Finding the files in which trainers write their metrics."""

import glob
import os
import re
from typing import Iterator, List

# What trainers call their tables. Where a folder has several, the first is the most current.
TABLES = ["trainer_log.jsonl", "logging.jsonl", "metrics.jsonl", "trainer_state.json"]
TABLES += ["metrics.csv", "results.csv", "summary.csv", "progress.csv"]
_DEEPEST, _MOST_ENTRIES = 5, 20000


def natural_order(name: str) -> str:
    """A key by which 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits.group().zfill(20), name)


def is_events(path: str) -> bool:
    return "tfevents" in os.path.basename(path) and not path.endswith(".profile-empty")


def walk(folder: str) -> Iterator[str]:
    """The files in and under it, the nearest first. It gives up on a data set, and leaves out what is hidden."""
    folders, left = [(folder, 1)], _MOST_ENTRIES
    for parent, depth in folders:
        try:
            for count, entry in enumerate(os.scandir(parent)):
                left -= 1
                if left < 0 or count > _MOST_ENTRIES // 10:
                    break
                if entry.is_file():
                    yield entry.path
                elif depth < _DEEPEST and entry.is_dir() and not entry.name.startswith((".", "__", "site-packages")):
                    folders.append((entry.path, depth + 1))
        except OSError:
            continue
        if left < 0:
            return


def in_folder(folder: str) -> List[str]:
    """Its event files; failing those, its tables of one name. Each Trainer checkpoint repeats all that came before."""
    paths = sorted(walk(folder), key=natural_order)
    events = [path for path in paths if is_events(path)]
    if events:
        return events
    for name in TABLES:
        tables = [path for path in paths if os.path.basename(path) == name]
        if tables:
            return list({re.sub(r"/checkpoint-\d+/", "/", path): path for path in tables}.values())
    return []


def expand(pattern: str, cwd: str = "") -> List[str]:
    """The files that a path or a glob stands for. A named folder with no metrics stands for itself."""
    if not os.path.lexists(os.path.join(cwd, pattern)):
        pattern = os.path.expanduser(pattern)
    path = os.path.join(cwd, pattern)
    if os.path.lexists(path):
        return (os.path.isdir(path) and in_folder(path)) or [path]
    matches = sorted(glob.glob(os.path.join(glob.escape(cwd), pattern)), key=natural_order)
    files = [match for match in matches if os.path.isfile(match)]
    return files or [found for match in matches for found in in_folder(match)]
