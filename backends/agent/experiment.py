"""An experiment's folder on the node."""

import os
from typing import Dict, List, Optional

from .starting import first_folder

_LOG = "optim.log"
_LEDGER = ".rankwatch-logs"  # whose log each was, oldest first


def places(folders: List[str]) -> Dict[str, str]:
    """What a path that is relative, or starts with `~`, starts at."""
    return {"cwd": first_folder([*folders, "~"]), "home": os.path.expanduser("~")}


def make_folders(paths: List[str]) -> None:
    for path in paths:
        os.makedirs(path, exist_ok=True)


def keep_copy(path: str, suffix: str) -> None:
    """Move aside a file that another host's is about to replace."""
    os.rename(path, "{}.replaced-{}".format(path, suffix))


def keep_log(folder: str, owner: str, offset: int = 0, data: bytes = b"") -> Optional[int]:
    """Write a piece of `owner`'s training log, moving another's aside first. A repeat changes nothing.

    Returns the log's size; None if it has been moved aside itself.
    """
    log = os.path.join(folder, _LOG)
    with open(os.path.join(folder, _LEDGER), "a+") as ledger:
        ledger.seek(0)
        owners = ledger.read().split()
        if owner in owners[:-1]:
            return None
        if owner not in owners:
            _move_aside(log)
            ledger.write(owner + "\n")
    with open(os.open(log, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(offset)
        file.write(data)
        return file.seek(0, os.SEEK_END)


def _move_aside(log: str) -> None:
    if os.path.lexists(log):
        folder = os.path.dirname(log)
        # After the highest number, not in a gap: the numbers give the order.
        numbers = (name[len("optim") : -len(".log")] for name in os.listdir(folder) if name.startswith("optim"))
        highest = max((int(number) for number in numbers if number.isdecimal()), default=-1)
        os.rename(log, os.path.join(folder, "optim{}.log".format(highest + 1)))
