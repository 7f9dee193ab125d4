"""The diagnosis of logs that something else wrote."""

import contextlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

from rankwatch.diagnosis.failures import causes_first, explain_blocks
from rankwatch.diagnosis.log_warnings import warnings_in
from rankwatch.diagnosis.timeouts import compare_timeouts
from rankwatch.metrics.log_files import read_pieces
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect
from rankwatch.structs import replace

_BLOCK = 64 << 10  # and the most that is kept of one line
_START_BLOCKS = 16


class LogDiagnosis(Diagnosis, frozen=True):
    failures: tuple[Failure, ...] = ()  # all of them, the first cause first
    warnings: tuple[str, ...] = ()


def explain_files(files: Mapping[str, str]) -> LogDiagnosis:
    """`files` gives each one's name to show, by its path here."""
    found, starts = {}, []
    for path, name in files.items():
        blocks = _blocks(path)
        start = list(islice(blocks, _START_BLOCKS))
        starts += [block.decode("utf-8", "replace") for block in start if b"NCCL INFO" in block]
        found[name] = explain_blocks(chain(start, blocks))
    return replace(diagnosis_of_logs(found), warnings=tuple(warnings_in("\n".join(starts))))


def diagnosis_of_logs(found: Mapping[str, Sequence[Failure]]) -> LogDiagnosis:
    """`found` is by the log's name."""
    failures = [replace(failure, file=name) for name in found for failure in found[name]]
    failures = causes_first(compare_timeouts(failures))
    if not failures:
        return LogDiagnosis()
    causes = [failure for failure in failures if not failure.secondary and failure.rank is not None]
    return LogDiagnosis(
        suspects=tuple(Suspect("worker", cause.rank, cause.host, cause.summary) for cause in causes),
        failure=replace(failures[0], followed_by=tuple(dict.fromkeys(later.who for later in failures[1:]))),
        failures=tuple(failures),
    )


def _blocks(name: str) -> Iterator[bytes]:
    rest = b""
    with contextlib.suppress(EOFError, zlib.error):  # A log that is cut off still has its failure.
        for data in read_pieces(name):
            for start in range(0, len(data), _BLOCK):
                lines, newline, rest = (rest[-_BLOCK:] + data[start : start + _BLOCK]).rpartition(b"\n")
                if newline:
                    yield lines + newline
    yield rest[-_BLOCK:]
