"""The diagnosis of logs that something else wrote."""

import contextlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rankwatch.diagnosis.failures import explain_log
from rankwatch.metrics.log_files import read_pieces
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect

_LONGEST_LINE = 64 << 10


@dataclass(frozen=True)
class LogDiagnosis(Diagnosis):
    failures: tuple[Failure, ...] = ()  # all of them, the first cause first


def explain_files(files: Mapping[str, str]) -> LogDiagnosis:
    """`files` gives each one's name to show, by its path here."""
    return diagnosis_of_logs({name: explain_log(_lines(path)) for path, name in files.items()})


def diagnosis_of_logs(found: Mapping[str, Sequence[Failure]]) -> LogDiagnosis:
    """`found` is by the log's name."""
    failures = [replace(failure, file=name) for name in found for failure in found[name]]
    failures.sort(key=lambda failure: failure.secondary)
    if not failures:
        return LogDiagnosis()
    causes = [failure for failure in failures if not failure.secondary and failure.rank is not None]
    return LogDiagnosis(
        suspects=tuple(Suspect("worker", cause.rank, None, cause.summary) for cause in causes),
        failure=replace(failures[0], followed_by=tuple(dict.fromkeys(later.who for later in failures[1:]))),
        failures=tuple(failures),
    )


def _lines(name: str) -> Iterator[str]:
    rest = b""
    with contextlib.suppress(EOFError, zlib.error):  # A log that is cut off still has its failure.
        for data in read_pieces(name):
            *lines, rest = (rest[-_LONGEST_LINE:] + data).split(b"\n")
            yield from (line[-_LONGEST_LINE:].decode("utf-8", "replace") for line in lines)
    yield rest[-_LONGEST_LINE:].decode("utf-8", "replace")
