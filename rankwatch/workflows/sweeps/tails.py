"""Reading on in the logs of a sweep's runs."""

import contextlib
import os
from collections.abc import Iterator

from rankwatch.job.plan import Process
from rankwatch.store.run import StoredRun

_PIECE = 1 << 20


class LogTails:
    """The whole lines that workers' stored logs have gained."""

    def __init__(self) -> None:
        self._offsets: dict[tuple[str, int, int], int] = {}

    def read(self, run: StoredRun) -> Iterator[tuple[Process, str]]:
        if not (attempt := run.latest()):
            return
        for worker in attempt.plan.workers:
            key = (run.id, attempt.number, worker.rank)
            with contextlib.suppress(FileNotFoundError), attempt.log_path(worker).open("rb", 0) as log:
                while data := os.pread(log.fileno(), _PIECE, self._offsets.get(key, 0)):
                    end = data.rfind(b"\n") + 1
                    if not end and len(data) < _PIECE:
                        break  # The line is still being written.
                    end = end or len(data)
                    self._offsets[key] = self._offsets.get(key, 0) + end
                    yield worker, data[:end].decode("utf-8", "replace")
