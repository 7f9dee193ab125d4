"""The runs that must get a new supervisor after a reboot. Every command looks, so they are listed apart."""

import contextlib
import os
from pathlib import Path

from rankwatch import settings
from rankwatch.locks import Lock


def _folder() -> Path:
    return settings.home() / "supervised"


def set_revivable(run_id: str, is_revivable: bool) -> None:
    with contextlib.suppress(OSError):
        if is_revivable:
            _folder().mkdir(exist_ok=True)
            (_folder() / run_id).touch()
        else:
            (_folder() / run_id).unlink()


def deserted_ids() -> list[str]:
    """Those that nobody supervises now."""
    try:
        run_ids = os.listdir(_folder())
    except OSError:
        return []
    return [name for name in run_ids if not Lock(settings.home() / "runs" / name / "background.lock").is_held()]
