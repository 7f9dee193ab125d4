"""Which rank this process is."""

import os
import sys

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    from typing import Optional


def current() -> "Optional[int]":
    """None in a process that is no rank. It is asked before each record, since a fork can change the answer."""
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() and not _is_loader_worker() else None


def _is_loader_worker() -> bool:
    workers = sys.modules.get("torch.utils.data._utils.worker")
    return workers is not None and workers.get_worker_info() is not None
