"""Making room for a scaling sweep's results. Only a folder that a sweep made is moved."""

import re
import time
from pathlib import Path

from rankwatch import files, settings
from rankwatch.errors import InputError
from rankwatch.text import duration, printable
from rankwatch.workflows.benchmarks.scaling_csv import HEADER

LOG, PLOT, SUMMARY = "benchmark.log", "speedup.svg", "sweep.json"
# The last two are left by a write that was cut short, and by macOS.
_OTHER_FILES = re.compile(r".*_\d+_(log|workers)|\..+\.\d+\.\d+|\.DS_Store")
# Ours, or that of MXNet's script, which leaves an empty log if it starts nothing.
_LOG_START = re.compile(rb"[\d-]{10} [\d:]{8}( sweep s[0-9a-f]{6} of |,\d{3} [A-Z]+:benchmark )|\Z")
_UNDER_WAY = re.compile(r'"state":\s*"(pending|running)"')
_QUIET_S = 900  # A sweep writes after each point, and a point has 600 s by default.


def make_room(out: Path, origin: Path, is_stored: bool) -> Path | None:
    """Returns where the earlier results went. `is_stored`: they are those of a sweep that we know to be idle."""
    aside = None
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    if out.exists() and (entries := sorted(out.iterdir())):
        for needed in (origin, Path.home(), settings.home()):
            if needed.resolve().is_relative_to(out.resolve()):
                raise InputError(f"--out {out} would be moved aside, and {needed} with it. Name a new folder.")
        _check_made_by_a_sweep(out, entries, is_stored)
        if not is_stored:
            _check_idle(out, entries)
        aside = files.move_aside(out)
    out.mkdir(parents=True, exist_ok=True)
    return aside


def _check_made_by_a_sweep(out: Path, entries: list[Path], is_stored: bool) -> None:
    others = [entry for entry in entries if not _is_a_result(entry)]
    if others or not (is_stored or (out / LOG in entries and _LOG_START.match(_start_of(out / LOG)))):
        name = printable((others or entries)[0].name)
        raise InputError(
            f"{out} holds {name}, which is not known to be a sweep's, so the folder is left as it is. "
            "Give --out a new or empty folder."
        )


def _is_a_result(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.suffix == ".csv":
        return _start_of(path).startswith(",".join(HEADER).encode())
    return path.name in (LOG, PLOT, SUMMARY) or bool(_OTHER_FILES.fullmatch(path.name))


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def _check_idle(out: Path, entries: list[Path]) -> None:
    """MXNet's script, or a rankwatch with another store, holds no lock that we can see."""
    has_points_left = out / SUMMARY in entries and _UNDER_WAY.search(files.read_text(out / SUMMARY, "sweep's summary"))
    age = max(0, time.time() - max(entry.stat().st_mtime for entry in entries))
    if (has_points_left or out / PLOT not in entries) and age < _QUIET_S:
        raise InputError(
            f"An unfinished sweep wrote to {out} {duration(round(age))} ago, and may still be running. "
            "Give another --out, or move the folder yourself."
        )
