"""Picking the tracebacks and fatal messages out of a log in which many ranks write at once."""

import re
from collections import deque
from functools import lru_cache

from msgspec import Struct

from rankwatch.diagnosis.exit_codes import SIGNALS, kind_of_exit
from rankwatch.diagnosis.failure_kinds import (
    AT_BUILD_LOCK,
    BUILD_LOCK,
    EXCEPTION,
    MISSING_RANK,
    NAN_LOSS,
    Kind,
    kind_of,
)
from rankwatch.diagnosis.prefixes import TRACEBACK, Prefixes, Writer, host_named, last_redraw
from rankwatch.store.diagnosis import Whose
from rankwatch.text import printable

_MAX_LINE = 2000
_KEPT_WIDTH = 400
_KEPT_LINES = 24
_MAX_SPEAKERS = 8192
_MAX_INCIDENTS = 8
_STEPS_TO_OUTLIVE = 3
BUFFERED_STEPS = 200  # A dying process flushes its standard output after its traceback.
_SHAPE = bytes.maketrans(b"123456789", b"000000000")

_RANK_IN_TEXT = re.compile(r"\bRank (\d{1,7})\]|\bNode\[(\d{1,7})\]|\btask (\d{1,7}):")
_LOSS = re.compile(
    r"(?<!best_)(?<!best )(?<!min_)(?:loss|cross-entropy)"  # The best so far starts as infinity.
    r"['\"]?\s?[:= ]\s*(?:tensor\()?[-+]?(nan\b|inf\b|\d)"
)
_STEP = re.compile(r"\b(?:step|iter|iteration|epoch)\b\W{1,3}\d|samples/s")
# Matching every kind's pattern on every line would take ten times as long.
_CUES = re.compile(
    r"error|fail|kill|memory|signal|exit|time[d ]*out|due to|cancel|fault|abort|fatal|space|quota|in use|what\(|nan"
    r"|bad_alloc|illegal|exception|terminated|no module|open file|term_|oom|bus|gpu (?:is|req)|closed|non-finite|xid"
    r"|loss (?:is|scale [ar])|shut down|\bf\d{4} |(?:rank|host) {2,}:|nccl w|link (?:is )?down"
    r"|retry count|mismatch|preamble"
)
_OTHER_CUES = re.compile(r'traceback|  file "|extensions root|ranks:|nranks')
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
_TORCHRUN_HOST = re.compile(r"\s+host {2,}: ([\w.-]+)$")
_NCCL_RANK = re.compile(r"([\w.-]+:\d+):\d+ \[\d+\] NCCL INFO .*\brank (\d{1,7}) nranks")
_NCCL_PROCESS = re.compile(r"([\w.-]+:\d+):\d+ \[")
_VAGUE_KINDS = ("nccl_error", "peer_lost")
_AT_BUILD_LOCK = re.compile(r'file_baton\.py", line \d+, in wait')
_HOROVOD_ABSENT = re.compile(r"(\d{1,7})!?: \[(.*)\]$")


class Incident(Struct):
    order: int
    rank: int | None
    kind: Kind
    message: str
    lines: tuple[str, ...]
    exit_code: int | None = None  # set where it only reports an ending
    uncaught: bool = False  # a traceback that reaches the program's top level
    host: str | None = None
    lines_after: int = 0
    steps_after: int = 0

    @property
    def outlived(self) -> bool:
        """Whether training went on after it."""
        return self.steps_after >= _STEPS_TO_OUTLIVE


class _Speaker(Struct):
    """One rank, or one host, or all that has no prefix."""

    incidents: list[Incident] = []
    nan: Incident | None = None
    traceback: deque[str] | None = None  # while one is being printed
    first_frame: str = ""
    aside: bool = False  # the traceback is not the main thread's
    chained: bool = False
    lists_absent_ranks: bool = False  # Horovod has begun its list.
    build_lock: Incident | None = None  # while its last line is about to take that lock


@lru_cache(maxsize=4096)
def _is_routine(shape: bytes) -> bool:
    """Whether a line with these words says nothing of a failure, whatever its numbers."""
    if len(shape) > _MAX_LINE:
        return False
    text = printable(shape.decode("utf-8", "replace").rstrip().replace("\r", " ")).lower()
    losses = _LOSS.findall(text)
    if _OTHER_CUES.search(text) or not all(map(str.isdigit, losses)):
        return False
    return not _CUES.search(text) or (bool(losses) and b"\r" not in shape.rstrip())


def _says_more(kind: Kind, than: Kind) -> bool:
    """Whether another part of one exception names its cause better."""
    if than is EXCEPTION or kind is EXCEPTION:
        return kind is not EXCEPTION
    return than.name in _VAGUE_KINDS and kind.whose in (Whose.SETUP, Whose.NETWORK)


class Scanner:
    def __init__(self) -> None:
        self._speakers: dict[Writer, _Speaker] = {}
        self._prefixes = Prefixes()
        self._writer: Writer = None  # of the line that is being read
        self._prefix = ""
        self._count = 0
        self._local_ending: Incident | None = None
        self._torchrun_host: str | None = None
        self._nccl_ranks: dict[str, int] = {}  # by HOST:PID

    def incidents(self) -> list[Incident]:
        found: list[Incident] = []
        for speaker in self._speakers.values():
            found += filter(None, [*speaker.incidents, speaker.nan])
        locks = [speaker.build_lock for speaker in self._speakers.values() if speaker.build_lock]
        if not found and locks and locks[-1].order > self._count - len(self._speakers):
            return locks[-1:]
        return sorted(found, key=lambda incident: incident.order)

    def feed_block(self, block: bytes) -> None:
        """Whole lines. Most blocks of a long log differ only in their numbers, and are passed over at once."""
        if self._is_calm() and all(map(_is_routine, set(block.translate(_SHAPE).split(b"\n")))):
            self._count += block.count(b"\n")
            return
        for line in block.decode("utf-8", "replace").removesuffix("\n").split("\n"):
            self.feed(line)

    def _is_calm(self) -> bool:
        """Whether a routine line would change nothing."""
        return not any(
            speaker.traceback
            or speaker.nan
            or speaker.build_lock
            or speaker.lists_absent_ranks
            or any(incident.steps_after < BUFFERED_STEPS for incident in speaker.incidents)
            for speaker in self._speakers.values()
        )

    def feed(self, line: str) -> None:
        if "\r" in line:
            line = last_redraw(line)
        if len(line) > _MAX_LINE:
            line = line[: _MAX_LINE // 2] + " ... " + line[-_MAX_LINE // 2 :]
        line = printable(line.rstrip()).lstrip("\ufeff")
        self._writer, text = self._prefixes.split(line)
        self._prefix = line.removesuffix(text)
        self._count += bool(text)
        speaker = self._speaker(self._writer)
        rank = self._writer if isinstance(self._writer, int) else None
        if self._writer is None and text.endswith(TRACEBACK) and (writer := self._prefixes.learn(text)) is not None:
            # The next line shows whether it is a prefix, so both may go on with the traceback.
            self._read_traceback(self._speaker(writer), None, text)
        elif self._writer is not None and speaker.traceback and text.startswith("  File "):
            unprefixed = self._speakers.get(None)
            if unprefixed and not unprefixed.first_frame:
                unprefixed.traceback = None
        if not self._read_traceback(speaker, rank, text):
            self._read_line(speaker, rank, text)

    def _speaker(self, writer: Writer) -> _Speaker:
        if writer not in self._speakers:
            writer = writer if len(self._speakers) < _MAX_SPEAKERS else None
            self._speakers.setdefault(writer, _Speaker())
        return self._speakers[writer]

    def _read_traceback(self, speaker: _Speaker, rank: int | None, text: str) -> bool:
        """Whether the line belongs to a traceback."""
        if text.endswith(TRACEBACK):
            if speaker.traceback is None:  # Else MXNet's native frames follow, or another rank's with no prefix.
                speaker.traceback, speaker.first_frame = deque([TRACEBACK], _KEPT_LINES), ""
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
        if any(map(_AT_BUILD_LOCK.search, lines[-4:])):
            incident.kind = AT_BUILD_LOCK
        incident.uncaught = speaker.first_frame.endswith(("in <module>", "in _run_module_as_main", "in _bootstrap"))
        if speaker.chained and speaker.incidents:
            cause = speaker.incidents.pop()
            if _says_more(cause.kind, incident.kind):
                incident.kind, incident.message = cause.kind, cause.message
        self._add(speaker, incident)

    def _read_line(self, speaker: _Speaker, rank: int | None, text: str) -> None:
        if text and self._read_hang(speaker, text):
            return
        if "nranks" in text and (found := _NCCL_RANK.match(text)):
            self._nccl_ranks.setdefault(found[1], int(found[2]))  # The first communicator is the whole job's.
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

    def _read_hang(self, speaker: _Speaker, text: str) -> bool:
        """Whether the line is one that a hung job ends in."""
        speaker.build_lock = None
        if text.endswith("as PyTorch extensions root..."):
            speaker.build_lock = Incident(self._count, None, BUILD_LOCK, text, (text[:_KEPT_WIDTH],))
            return True
        if speaker.lists_absent_ranks and (absent := _HOROVOD_ABSENT.match(text)):
            kind = MISSING_RANK._replace(whose=Whose.CODE)
            self._add(speaker, Incident(self._count, int(absent[1]), kind, absent[2], (text[:_KEPT_WIDTH],)))
            return True
        speaker.lists_absent_ranks = text in ("Missing ranks:", "Stalled ranks:")
        return speaker.lists_absent_ranks

    def _read_alarm(self, speaker: _Speaker, rank: int | None, text: str) -> bool:
        if host := _TORCHRUN_HOST.match(text):
            self._torchrun_host = host[1]
            return True
        if (ranks := _TORCHRUN_RANKS.search(text)) and self._local_ending:
            if self._local_ending.rank == int(ranks[2]):
                self._local_ending.rank, self._local_ending.host = int(ranks[1]), self._torchrun_host
                self._local_ending = None
            return True
        if ending := self._ending(rank, text):
            self._add(speaker, ending)
            return True
        kind = kind_of(text, is_warning=bool(_WARNING.search(text.lower())))
        if not kind:
            return False
        if rank is None and (named := _RANK_IN_TEXT.search(text)):
            rank = int(named[named.lastindex or 1])
        elif rank is None and (process := _NCCL_PROCESS.match(text)):
            rank = self._nccl_ranks.get(process[1])
        last = speaker.incidents[-1] if speaker.incidents else None
        adjoins = last and last.rank == rank and last.lines_after <= 3 and not last.steps_after
        if last and adjoins and _says_more(kind, last.kind):
            # The cause is often on a later line of an exception's message.
            last.kind, last.message, last.lines = kind, text, (*last.lines, text[:_KEPT_WIDTH])
            last.host = last.host or host_named(self._prefix, text)
        elif last and adjoins and kind is last.kind and kind.name in _VAGUE_KINDS and text.startswith("nccl"):
            last.lines = (*last.lines, text[:_KEPT_WIDTH])  # NCCL's name for the error. Its cause may follow.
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

    def _add(self, speaker: _Speaker, incident: Incident) -> None:
        incident.host = host_named(self._prefix, incident.lines[-1])
        incident.message = incident.message[:_KEPT_WIDTH]
        kept = [earlier for earlier in speaker.incidents if not earlier.outlived or incident.exit_code is not None]
        # Past the limit, the first ones and the newest one matter.
        speaker.incidents = [*kept[: _MAX_INCIDENTS - 1], incident]
