"""Runs that were removed before their processes were seen to be gone. Their hosts take them for live."""

import os
from pathlib import Path

from rankwatch import settings
from rankwatch.store.run import StoredRun


def _folder() -> Path:
    return settings.home() / "abandoned"


def abandon(run: StoredRun) -> None:
    _folder().mkdir(exist_ok=True)
    (_folder() / run.id).touch()


def abandoned_ids() -> list[str]:
    return os.listdir(_folder()) if _folder().is_dir() else []
