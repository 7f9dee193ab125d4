"""What the API gives about a run. Each result is frozen, and its attributes are the keys of the commands' JSON."""

from msgspec import Struct

from rankwatch.backends.protocol.facts import ProcessState as ProcessState
from rankwatch.backends.transport import Prompter as Prompter
from rankwatch.backends.transport import holding_the_terminal as holding_the_terminal
from rankwatch.backends.transport import terminal_holder as terminal_holder
from rankwatch.errors import RankwatchError
from rankwatch.store.diagnosis import Collective as Collective
from rankwatch.store.diagnosis import Diagnosis as Diagnosis
from rankwatch.store.diagnosis import StackGroup as StackGroup
from rankwatch.store.diagnosis import Whose as Whose
from rankwatch.store.run import Event as Event
from rankwatch.store.state import Resume as Resume
from rankwatch.store.state import RunState as RunState
from rankwatch.store.status import HostStatus as HostStatus
from rankwatch.store.status import ProcessStatus as ProcessStatus
from rankwatch.store.status import RunStatus as RunStatus


class Point(Struct, frozen=True):
    step: int | float | None
    epoch: int | float | None
    value: float


class Metric(Struct, frozen=True):
    """One series of one rank."""

    name: str
    unit: str | None
    rank: int | None
    whole_job: bool
    better: str | None
    source: str  # probe, log, or the path of a file
    points: tuple[Point, ...]


class RunError(RankwatchError):
    """Something went wrong with a run, which now stands as `status` says."""

    def __init__(self, message: str, status: RunStatus) -> None:
        super().__init__(message)
        self.status = status


class NotConfirmed(RunError):
    """A kill or a signal was not seen to reach every process. `problems` has a line for each that is in doubt."""

    def __init__(self, problems: list[str], status: RunStatus) -> None:
        super().__init__("\n".join(["Not confirmed:", *problems]), status)
        self.problems = problems


class WaitTimeout(RunError, TimeoutError):
    """The wait has run out, and the run goes on."""
