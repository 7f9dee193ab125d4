r"""The logs in samples/, and what must be read from them.

A sample is `=== title`, the log (with \e, \r, \b and \t spelled out), `---`, and one line for each series:
`loss#1 0.5@10 0.4@2:20` is rank 1's loss, 0.5 at step 10 and then 0.4 in epoch 2 at step 20. Every series with a
common name must be there. `summed` or `whole` says what kind of speed it is; `saved` lists each snapshot and its value.
"""

import re
from pathlib import Path
from typing import NamedTuple

from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.reader import LogReader


class Sample(NamedTuple):
    title: str
    log: bytes
    expected: list[str]


def _samples():
    for path in sorted(Path(__file__).with_name("samples").glob("*.txt")):
        for title, log, expected in re.findall(r"(?ms)^=== (.*?)\n(.*?)^---\n(.*?)(?=^=== |\Z)", path.read_text()):
            for spelled, character in ((r"\e", "\x1b"), (r"\r", "\r"), (r"\b", "\b"), (r"\t", "\t")):
                log = log.replace(spelled, character)
            yield Sample(title, log.encode(), expected.strip().splitlines())


SAMPLES = list(_samples())


def read(*pieces, formats=None, **options):
    reader = LogReader(formats or log_formats(), **options)
    for piece in pieces:
        reader.feed(piece.encode() if isinstance(piece, str) else piece)
    reader.finish()
    return reader


def findings(reader):
    """All that must not depend on how a log was read."""
    series = {
        key: (each.unit, each.whole_job, *(repr(list(column)) for column in (each.values, each.steps, each.epochs)))
        for key, each in reader.series.items()
    }
    return series, reader.snapshots, reader.last_line, reader.step, reader.total_steps
