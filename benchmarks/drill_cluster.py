"""The two hosts of one trial of the drill."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from tests.lab import NamespaceLab, Rankwatch


@contextlib.contextmanager
def cluster():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        with NamespaceLab(folder / "lab", unprivileged=True) as lab:
            for job in ("drill_job.py", "drill_hangs_job.py"):
                shutil.copy(Path(__file__).with_name(job), lab.home)
            with contextlib.closing(Rankwatch(folder / "store", lab.env, lab.home)) as rankwatch:
                yield lab, rankwatch


def published(rankwatch):
    """What the supervisor shows to everybody who watches. Reading it adds no load."""
    return json.loads(next(rankwatch.home.glob("runs/*/status.json")).read_text())
