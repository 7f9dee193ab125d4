"""Who wrote a line of a shared log, by the prefix that a launcher or a log collector put before it."""

import re

TRACEBACK = "Traceback (most recent call last):"
_MAX_LEARNED, _MAX_PREFIX = 16, 200
_LAUNCHER = re.compile(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z )?"  # container logs
    r"(?:\[(?:\d+,)?(\d{1,7})\]<std\w+>:(?: (?=\S|  \S|    \S))?"  # mpirun, horovodrun
    r"| {0,4}(\d{1,7}):(?: |$)|\[(\d{1,7})\] )?"  # srun, MPICH
)
# These may come in mid-line, after a progress bar.
_TORCH = re.compile(r"\[rank(\d{1,7})\]: ?|\[default(\d{1,7})\]:(?!\[rank)")
_TIME = re.compile(r"[\d-]*[ T]?\d\d:\d\d:\d\d[\d.,]*")
_RANK_IN_PREFIX = re.compile(r"(?i)(?<!local_)rank[ =:_-]?(\d{1,7})\b|\[(\d{1,7})\]<std")
_HOST_IN_PREFIX = re.compile(r"^(?!std(?:out|err):)([a-z][\w.-]*): (?:$|\[rank)|\bip=([\d.]+)")  # pdsh, Ray
_HOST_IN_TEXT = re.compile(
    r"^([\w.-]+):\d+:\d+ \[\d+\] "  # NCCL
    r"|\d\d:\d\d:\d\d\S* ([\w.-]+) kernel: |srun: error: ([\w.-]+): task|with PID \d+ on node ([\w.-]+)"
)

Writer = int | str | None
"""A rank; or a prefix that names none; or None for all lines that have no prefix."""


class Prefixes:
    """The launchers' prefixes are known. Any other is learned from what stands before a traceback."""

    def __init__(self) -> None:
        self._learned: dict[str, re.Pattern[str]] = {}

    def split(self, line: str) -> tuple[Writer, str]:
        if "]:" in line and (found := _TORCH.search(line)):
            return int(found[1] or found[2]), line[found.end() :]
        found = _LAUNCHER.match(line)
        text = line[found.end() :] if found else line
        if found and found.lastindex:
            return int(found[found.lastindex]), text
        for pattern in self._learned.values():
            if found := pattern.match(text):
                return _writer(found[0]), text[found.end() :]
        return None, text

    def learn(self, text: str) -> Writer:
        """Take what stands before "Traceback" for a prefix, and return its writer."""
        prefix = text.removesuffix(TRACEBACK)
        is_message = prefix.rstrip(": ").endswith(("Error", "Exception")) or not prefix.strip(" |+")
        if is_message or len(prefix) > _MAX_PREFIX:
            return None
        pattern = r"\d+".join(map(re.escape, re.split(r"\d+", prefix)))
        self._learned[pattern] = re.compile(pattern)
        if len(self._learned) > _MAX_LEARNED:
            del self._learned[next(iter(self._learned))]
        return _writer(prefix)


def _writer(prefix: str) -> Writer:
    if found := _RANK_IN_PREFIX.search(prefix):
        return int(found[1] or found[2])
    return _TIME.sub("", prefix)


def last_redraw(line: str) -> str:
    """Of a progress bar's line. The prefix stands only before the first."""
    first, _, last = line.rstrip("\r\n").rpartition("\r")
    found = _LAUNCHER.match(first)
    return (found[0] if found else "") + last


def host_named(prefix: str, text: str) -> str | None:
    found = _HOST_IN_TEXT.search(text) or _HOST_IN_PREFIX.search(prefix)
    return found[found.lastindex or 0] if found else None
