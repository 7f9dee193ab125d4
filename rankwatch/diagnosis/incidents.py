"""Picking the tracebacks and fatal messages out of a log in which many ranks write at once."""

import re
from collections import deque
from dataclasses import dataclass, field

from rankwatch.diagnosis.failure_kinds import EXCEPTION, NAN_LOSS, SIGNALS, Kind, kind_of, kind_of_exit
from rankwatch.text import printable

_MAX_LINE = 2000
_KEPT_WIDTH = 400
_KEPT_LINES = 24
_MAX_SPEAKERS = 8192
_MAX_INCIDENTS = 8
_STEPS_TO_OUTLIVE = 3

_TRACEBACK = "Traceback (most recent call last):"
_PREFIX = re.compile(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z )?"  # container logs
    r"(?:\[\d+,(\d{1,7})\]<std\w+>:(?: (?=\S|  \S|    \S))?"  # mpirun
    r"| {0,4}(\d{1,7}):(?: |$)|\[(\d{1,7})\] )?"  # srun, MPICH
)
# These may come in mid-line, after a progress bar.
_TORCH_PREFIX = re.compile(r"\[rank(\d{1,7})\]: ?|\[default(\d{1,7})\]:(?!\[rank)")
_RANK_IN_TEXT = re.compile(r"\bRank (\d{1,7})\]|\bNode\[(\d{1,7})\]")
_HOST = re.compile(r"([a-z][\w.-]*):(?: |$)")  # pdsh
_LOSS = re.compile(
    r"(?<!best_)(?<!best )(?<!min_)(?:loss|cross-entropy)"  # The best so far starts as infinity.
    r"['\"]?\s?[:= ]\s*(?:tensor\()?[-+]?(nan\b|inf\b|\d)"
)
_STEP = re.compile(r"\b(?:step|iter|iteration|epoch)\b\W{1,3}\d|samples/s")
# Matching every kind's pattern on every line would take ten times as long.
_CUES = re.compile(
    r"error|fail|kill|memory|signal|exit|time[d ]*out|due to|cancel|fault|abort|fatal|space|quota|in use|what\(|nan"
    r"|bad_alloc|illegal|exception|terminated|no module|open file|term_|oom|bus|gpu is|closed|loss (?:is|scale [ar])"
    r"|non-finite|shut down|^f\d|rank {2,}:"
)
_WARNING = re.compile(r"\bwarn(?:ing)?\b|[a-z]warning: |^\[?w\d{3,4} |: w |retrying|\bnccl info\b")
_EXCEPTION_LINE = re.compile(r"[A-Za-z_][\w.<>]*(?:: |:?$)")
_SYNTAX_ERROR = re.compile(r'  File ".*", line \d+')  # In the main script, one has no "Traceback" above it.
_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_ASIDE = re.compile(r"Exception ignored|Exception in thread|--- Logging error|Error in atexit")
# What goes on after an error's first line, or is printed as a process goes down.
_AFTERMATH = re.compile(
    r"\s|$|frame #|Stack trace|\[bt\]|Exception raised from|terminate called|\*\*\* |[\w.]*Error: |\[[WE]\d* .*\.cpp:"
    r"|\S+:\d+: \w*Warning: |CUDA kernel errors|For debugging|Compile with|Search for `"
)
_LAUNCHERS_OWN = re.compile(r"ChildFailedError|ProcessRaisedException|CalledProcessError.*(?:python|torchrun|mpirun)")

_SIGNAL_NUMBERS = {word: number for number, (name, said, _) in SIGNALS.items() for word in (name, said)}
_SIGNAL = "(?P<signal>{})".format("|".join(_SIGNAL_NUMBERS))
_RANK, _CODE = r"(?P<rank>\d{1,7})", r"(?P<code>-?\d{1,3})"
# How launchers, shells and crash handlers say that a process has ended.
_ENDINGS = [
    re.compile(pattern)
    for pattern in (
        rf"failed \(exitcode: {_CODE}\) local_rank: {_RANK}",
        rf"srun: error: \S+ tasks? {_RANK}[\d,-]*: (?:Exited with exit code {_CODE}|{_SIGNAL})",
        rf"process rank {_RANK} with PID .{{0,99}} exited on signal \d+ \({_SIGNAL}",
        rf"process {_RANK} terminated with (?:exit code {_CODE}|signal {_SIGNAL})",
        rf"exits with return code = {_CODE}",
        rf"(?:is killed by signal: |Fatal Python error: |\*\*\* |Signal: |line \d+: +\d+ ){_SIGNAL}",
        rf"^{_SIGNAL}(?: \(core dumped\)|: \d+)?$",
        r"SignalException: Process \d+ got signal: (?P<number>\d{1,2})",
    )
]
_TORCHRUN_RANKS = re.compile(r"rank +: (\d{1,7}) \(local_rank: (\d{1,7})\)")


@dataclass
class Incident:
    order: int
    rank: int | None
    kind: Kind
    message: str
    lines: tuple[str, ...]
    exit_code: int | None = None  # set where it only reports an ending
    uncaught: bool = False  # a traceback that reaches the program's top level
    lines_after: int = 0
    steps_after: int = 0

    @property
    def outlived(self) -> bool:
        """Whether training went on after it."""
        return self.steps_after >= _STEPS_TO_OUTLIVE


@dataclass
class _Speaker:
    """One rank, or one host, or all that has no prefix."""

    incidents: list[Incident] = field(default_factory=list)
    nan: Incident | None = None
    traceback: deque[str] | None = None  # while one is being printed
    first_frame: str = ""
    aside: bool = False  # the traceback is not the main thread's
    chained: bool = False


class Scanner:
    def __init__(self) -> None:
        self._speakers: dict[int | str | None, _Speaker] = {}
        self._count = 0
        self._local_ending: Incident | None = None

    def incidents(self) -> list[Incident]:
        found = (each for speaker in self._speakers.values() for each in (*speaker.incidents, speaker.nan) if each)
        return sorted(found, key=lambda incident: incident.order)

    def feed(self, line: str) -> None:
        if "\r" in line:
            # The pieces are redraws of a progress bar, and the prefix stands only before the first.
            first, _, last = line.rstrip("\r\n").rpartition("\r")
            found = _PREFIX.match(first)
            line = (found[0] if found else "") + last
        if len(line) > _MAX_LINE:
            line = line[: _MAX_LINE // 2] + " ... " + line[-_MAX_LINE // 2 :]
        self._count += 1
        name, text = self._split(printable(line.rstrip()).lstrip("\ufeff"))
        speaker = self._speakers.get(name)
        if speaker is None:
            name = name if len(self._speakers) < _MAX_SPEAKERS else None
            speaker = self._speakers.setdefault(name, _Speaker())
        rank = name if isinstance(name, int) else None
        if not self._read_traceback(speaker, rank, text):
            self._read_line(speaker, rank, text)

    def _split(self, line: str) -> tuple[int | str | None, str]:
        if "]:" in line and (found := _TORCH_PREFIX.search(line)):
            return int(found[1] or found[2]), line[found.end() :]
        found = _PREFIX.match(line)
        text = line[found.end() :] if found else line
        if found and found.lastindex:
            return int(found[found.lastindex]), text
        # Any word may stand before a colon. It is a host's name once a traceback has come after it.
        host = _HOST.match(text)
        if host and (host[1] in self._speakers or (text.endswith(_TRACEBACK) and not host[1].endswith("Error"))):
            return host[1], text[host.end() :]
        return None, text

    def _read_traceback(self, speaker: _Speaker, rank: int | None, text: str) -> bool:
        """Whether the line belongs to a traceback."""
        if text.endswith(_TRACEBACK):
            if speaker.traceback is None:  # Else MXNet's native frames follow, or another rank's with no prefix.
                speaker.traceback, speaker.first_frame = deque([_TRACEBACK], _KEPT_LINES), ""
            return True
        if speaker.traceback is None:
            if _SYNTAX_ERROR.fullmatch(text):
                speaker.traceback, speaker.first_frame = deque([text[:_KEPT_WIDTH]], _KEPT_LINES), "in <module>"
            elif text.startswith(_CHAIN):
                speaker.chained = True
            elif _ASIDE.match(text):
                speaker.aside = True
            else:
                return False
            return True
        text = text.removeprefix("  | ")  # an exception group
        if text.startswith(" ") or not text:
            speaker.traceback.append(text[:_KEPT_WIDTH])
            speaker.first_frame = speaker.first_frame or text
            return True
        if not _EXCEPTION_LINE.match(text):
            return False
        lines = (*speaker.traceback, text[:_KEPT_WIDTH])
        if not speaker.aside and not _LAUNCHERS_OWN.search(text):
            self._raised(speaker, rank, text, lines)
        speaker.traceback, speaker.chained = None, False
        speaker.aside = False
        return True

    def _raised(self, speaker: _Speaker, rank: int | None, text: str, lines: tuple[str, ...]) -> None:
        incident = self._ending(rank, text) or Incident(self._count, rank, kind_of(text) or EXCEPTION, text, lines)
        incident.lines = lines
        incident.uncaught = speaker.first_frame.endswith(("in <module>", "in _run_module_as_main", "in _bootstrap"))
        if speaker.chained and speaker.incidents:
            cause = speaker.incidents.pop()
            if incident.kind is EXCEPTION and cause.kind is not EXCEPTION:
                incident.kind, incident.message = cause.kind, cause.message
        self._add(speaker, incident)

    def _read_line(self, speaker: _Speaker, rank: int | None, text: str) -> None:
        lowered = text.lower()
        loss = _LOSS.search(lowered) if "loss" in lowered or "entropy" in lowered else None
        if loss and not loss[1].isdigit():
            speaker.nan = speaker.nan or Incident(self._count, rank, NAN_LOSS, text, (text[:_KEPT_WIDTH],))
            return
        if loss:
            speaker.nan = None
        elif _CUES.search(lowered) and self._read_alarm(speaker, rank, text):
            return
        if speaker.incidents and not _AFTERMATH.match(text):
            speaker.aside = False
            stepped = bool(loss or _STEP.search(lowered))
            for incident in speaker.incidents:
                incident.lines_after += 1
                incident.steps_after += stepped

    def _read_alarm(self, speaker: _Speaker, rank: int | None, text: str) -> bool:
        if (ranks := _TORCHRUN_RANKS.search(text)) and self._local_ending:
            if self._local_ending.rank == int(ranks[2]):
                self._local_ending.rank, self._local_ending = int(ranks[1]), None
            return True
        if ending := self._ending(rank, text):
            self._add(speaker, ending)
            return True
        kind = None if _WARNING.search(text.lower()) else kind_of(text)
        if not kind:
            return False
        if rank is None and (named := _RANK_IN_TEXT.search(text) or re.search(r"\btask (\d{1,7}):", text)):
            rank = int(named[named.lastindex or 1])
        last = speaker.incidents[-1] if speaker.incidents else None
        if last and last.rank == rank and last.lines_after <= 3 and not last.steps_after and last.kind is EXCEPTION:
            # The cause is often on a later line of an exception's message.
            last.kind, last.message, last.lines = kind, text, (*last.lines, text[:_KEPT_WIDTH])
        else:
            self._add(speaker, Incident(self._count, rank, kind, text, (text[:_KEPT_WIDTH],)))
        return True

    def _ending(self, rank: int | None, text: str) -> Incident | None:
        found = next(filter(None, (pattern.search(text) for pattern in _ENDINGS)), None)
        if not found:
            return None
        said = found.groupdict()
        code = int(said["code"]) if said.get("code") else -int(said.get("number") or _SIGNAL_NUMBERS[said["signal"]])
        rank = int(said["rank"]) if said.get("rank") else rank
        ending = Incident(self._count, rank, kind_of_exit(code), "", (text[:_KEPT_WIDTH],), exit_code=code)
        if "local_rank" in text:
            self._local_ending = ending
        return ending

    @staticmethod
    def _add(speaker: _Speaker, incident: Incident) -> None:
        incident.message = incident.message[:_KEPT_WIDTH]
        kept = [earlier for earlier in speaker.incidents if not earlier.outlived or incident.exit_code is not None]
        # Past the limit, the first ones and the newest one matter.
        speaker.incidents = [*kept[: _MAX_INCIDENTS - 1], incident]
