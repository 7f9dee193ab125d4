"""Traces in folders: here, on another host, or in a run's store."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from rankwatch.diagnosis.imbalance.charts import Order
from rankwatch.diagnosis.imbalance.layout import Layout, from_name
from rankwatch.diagnosis.imbalance.report import Imbalance, NoBatches, analyse, named_ranks
from rankwatch.errors import InputError
from rankwatch.files import write_output
from rankwatch.metrics.traces import Table, TraceReader, tabulate
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun

PREFIX = "Trace."
_PIECE = 4 << 20
_OVERLAP = 256


class _FollowedFile(Struct):
    reader: TraceReader
    stamp: tuple[int, int, int] | None = None
    offset: int = 0
    last_bytes: bytes = b""


class TraceFolder:
    """A folder of `Trace.*` files that may still be growing. Use it from one thread at a time."""

    def __init__(self, path: Path, layout: Layout | None = None) -> None:
        self.path = path
        self.layout = layout or from_name(os.path.basename(os.path.abspath(path)))
        self.last: int | None = None  # how many batches the verdict is about
        self._files: dict[str, _FollowedFile] = {}
        self._analysis: Imbalance | None = None

    def refresh(self) -> Imbalance:
        """Read what was appended. If nothing was, the result is the same object as before.

        Raises NoBatches while no batch is complete, and InputError for a row that cannot be used.
        """
        self._catch_up()
        if self._analysis is None:
            self._analysis = analyse(self._tabulate(), self.layout, self.last)
        return self._analysis

    def table(self) -> Table:
        """The rows alone."""
        self._catch_up()
        return self._tabulate()

    def _tabulate(self) -> Table:
        return tabulate(self._files[name].reader for name in sorted(self._files))

    def _catch_up(self) -> None:
        try:
            found = {entry.name: entry.stat() for entry in self._entries()}
            for name in self._files.keys() - found.keys():
                del self._files[name]
                self._analysis = None
            for name, status in sorted(found.items()):
                self._follow(name, (status.st_ino, status.st_size, status.st_mtime_ns))
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
        if not found:
            raise NoBatches(f"There are no {PREFIX}* files in {self.path.absolute()}. Give the folder that holds them.")

    def _entries(self) -> list[os.DirEntry[str]]:
        if not self.path.exists():
            return []
        with os.scandir(self.path) as entries:
            return [entry for entry in entries if entry.name.startswith(PREFIX) and entry.is_file()]

    def _follow(self, name: str, stamp: tuple[int, int, int]) -> None:
        if name in self._files and self._files[name].stamp == stamp:
            return
        self._analysis = None
        # It is put back only when all went well, so that a bad row is refused again on the next look.
        followed = self._files.pop(name, None)
        with open(self.path / name, "rb") as file:
            if followed:
                file.seek(followed.offset - len(followed.last_bytes))
            if not followed or file.read(len(followed.last_bytes)) != followed.last_bytes:  # new, or rewritten
                followed = _FollowedFile(TraceReader(str(self.path / name)))
                file.seek(0)
            while piece := file.read(min(_PIECE, max(0, stamp[1] - followed.offset))):
                followed.reader.feed(piece)
                followed.offset += len(piece)
                followed.last_bytes = (followed.last_bytes + piece[-_OVERLAP:])[-_OVERLAP:]
        followed.stamp = stamp
        self._files[name] = followed


class AttemptTrace(TraceFolder):
    """The copy of an attempt's trace that the supervisor keeps."""

    def __init__(self, run: StoredRun, attempt: Attempt) -> None:
        plan = attempt.plan
        counts = set(plan.local_workers.values())
        layout = Layout(
            run.record.name,
            nodes=len(plan.local_workers),
            ppn=counts.pop() if len(counts) == 1 else None,
            ranks=len(plan.workers),
            hosts={worker.rank: plan.hosts[worker.host].name for worker in plan.workers},
        )
        super().__init__(attempt.folder / "trace", layout)
        self.attempt = attempt
        self._run = run

    def refresh(self) -> Imbalance:
        try:
            return super().refresh()
        except NoBatches:
            raise NoBatches(self._why_no_batches()) from None

    def _why_no_batches(self) -> str:
        found = set(self._tabulate().ranks.tolist())
        if found and (missing := sorted(self.layout.hosts.keys() - found)):
            return (
                f"No batch is complete: there are no trace rows of {named_ranks(missing)}. If none come, see the log, "
                f"or get the others' figures with `rankwatch trace RUN --ranks {len(found)}`."
            )
        if found or self._run.is_tracing(self.attempt.number):
            return (
                "No batch has been traced so far. If none comes, see the log: the hooks time Module.fit, and ordinary "
                "Gluon and PyTorch loops. Time any other loop with `import rankwatch_trace`."
            )
        return (
            "This run has no trace. To see which rank is slow in which phase, start one with "
            "`rankwatch trace RUN --start`, or launch it with `rankwatch run --trace`."
        )


def write_charts(runs: Sequence[Imbalance], folder: Path, order: Order) -> int:
    """Write the five charts as SVG, and return the number of files."""
    from rankwatch.diagnosis.imbalance import svg

    pictures = {"actual-best": svg.of_comparison(runs)}
    for index, one in enumerate(runs, 1):
        # The number keeps apart two folders of one name.
        prefix = f"{index}-{re.sub(r'[^0-9A-Za-z_.-]+', '_', one.layout.name)[:100]}-" if len(runs) > 1 else ""
        pictures |= {prefix + name: picture for name, picture in svg.of_run(one, order).items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, picture in pictures.items():
            write_output(folder / f"{name}.svg", picture)
    except OSError as error:
        raise InputError(f"Cannot write the charts to {folder}: {error.strerror}. Name another folder.") from None
    return len(pictures)
