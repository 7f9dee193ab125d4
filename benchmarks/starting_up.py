"""How long the quick commands take."""

import shutil
import subprocess
import sys

from benchmarks.measuring import Row, bench, in_turns, seconds
from tests.lab import until


def rows():
    with bench() as (_, rankwatch):
        run = rankwatch.json("run", "-H", "n1", "--per-host", 8, "--", "echo", "step 1 loss=0.5")
        until(lambda: not rankwatch.supervisors())
        folder = rankwatch.home / "runs" / run["id"]
        for number in range(999):
            shutil.copytree(folder, folder.with_name(f"copy{number}"))
        assert len(rankwatch("ls").stdout.splitlines()) == 1001
        helping, listing, peer = in_turns(
            15,
            lambda: seconds(lambda: rankwatch("--help")),
            lambda: seconds(lambda: rankwatch("ls")),
            lambda: seconds(lambda: subprocess.run([sys.executable, "-Wignore", "-c", "import asyncssh"], check=True)),
        )
    yield Row("`rankwatch --help`", "s", helping, 1, 0.5, "import asyncssh", peer)
    yield Row("`ls` with 1,000 stored runs", "s", listing, 2, 1, "import asyncssh", peer)
