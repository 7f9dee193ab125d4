"""Every point of a run, with the time at which it came. It reads all the logs, so it belongs in a thread."""

from rankwatch.runs.reading.curves import History
from rankwatch.runs.reading.digest import Digest
from rankwatch.runs.store.run import Run


def whole_history(run: Run) -> History:
    digest = Digest(run, thins=False)
    digest.catch_up()
    return History([attempt.readers for attempt in digest.attempts], thins=False)
