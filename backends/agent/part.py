"""What a node stores of one host's part in an attempt.

    ROOT/RUN/ATTEMPT/ended-by-REASON[.KEY]    empty, so that a full disk cannot keep a kill from being recorded
    ROOT/RUN/ATTEMPT/host-N/state.json        written by the keeper alone
    ROOT/RUN/ATTEMPT/host-N/KEY.log           KEY is ROLE-RANK
    ROOT/RUN/ATTEMPT/host-N/KEY.probe         the records of the probe in that rank
    ROOT/RUN/ATTEMPT/host-N/ranks/            the ranks that workers have started; see ranks.py
    ROOT/RUN/work/                            the run's own working folder, if it has one

Parts go by their number, not by host name, since hosts may share a home and two names may be one machine.
"""

import os
import time

from .light import List, Optional, from_json, shapes, suppress
from .machine import verify
from .wire import Refusal

FORMAT = 1
TOKEN = "RANKWATCH_TOKEN"  # SECRET:PART:KEY
FOLDER = "RANKWATCH_NODE_FOLDER"
KEEPER_NAME = "rankwatch-keeper"
_MARK = "ended-by-"


def root_folder(root: Optional[str]) -> str:
    return root or os.environ.get("RANKWATCH_NODE_DIR") or os.path.expanduser("~/.local/state/rankwatch/node")


class Part:
    def __init__(
        self,
        root: Optional[str],
        run: str,
        attempt: int,
        index: int,
        token: str,
        machine: Optional[shapes.Machine] = None,
    ) -> None:
        """`machine` is where the part was started. Any other refuses here, before it can look, mark or signal."""
        self.run, self.index = run, index
        self.token = token
        self.attempt_folder = os.path.join(root_folder(root), run, str(attempt))
        self.work_folder = os.path.join(root_folder(root), run, "work")
        self.folder = os.path.join(self.attempt_folder, "host-%d" % index)
        if machine:
            verify(machine, self.state(), self.path("state.json"))

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def create(self) -> None:
        os.makedirs(os.path.dirname(self.attempt_folder), 0o700, exist_ok=True)
        os.makedirs(self.folder, 0o700, exist_ok=True)

    def token_for(self, key: str) -> str:
        return "{}:{}:{}".format(self.token, self.index, key)

    def mark(self, reason: str, key: Optional[str] = None) -> None:
        """Record why the attempt, or one process of it, is being ended."""
        with suppress(OSError):
            self.create()
            open(self._mark_path(reason, key), "a").close()

    def marks(self, key: Optional[str] = None, until: Optional[float] = None) -> List[str]:
        """With `until`, those whose files are dated no later."""
        reasons = read_marks(self.attempt_folder, key)
        return [
            reason for reason in reasons if until is None or os.stat(self._mark_path(reason, key)).st_mtime <= until
        ]

    def _mark_path(self, reason: str, key: Optional[str]) -> str:
        return os.path.join(self.attempt_folder, _MARK + reason + ("." + key if key else ""))

    def state(self) -> Optional[shapes.State]:
        return read_state(self.folder)

    def log_size(self, key: str) -> int:
        return size_of(self.path(key + ".log"))


def read_marks(attempt_folder: str, key: Optional[str] = None) -> List[str]:
    """The reasons for which the attempt was ended; with a key, those for that process alone."""
    try:
        names = os.listdir(attempt_folder)
    except OSError:
        return []
    marks = (name[len(_MARK) :].partition(".") for name in names if name.startswith(_MARK))
    return sorted(reason for reason, _, marked in marks if marked == (key or ""))


def read_state(folder: str) -> Optional[shapes.State]:
    """The keeper's record; None where it has started nothing."""
    for _ in range(50):
        try:
            with open(os.path.join(folder, "state.json")) as file:
                state: shapes.State = from_json(file.read())
        except FileNotFoundError:
            return None
        except ValueError:
            time.sleep(0.01)  # The keeper rewrites it in place.
            continue
        if state["format"] > FORMAT:
            raise Refusal("a newer rankwatch started this run. Upgrade rankwatch.")
        return state
    return None


def size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
