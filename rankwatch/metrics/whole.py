"""Every point of a run, with the time at which it came. It reads all the logs, so it belongs in a thread."""

from rankwatch.metrics.curves import History
from rankwatch.metrics.index import MetricsIndex
from rankwatch.store.run import StoredRun


def whole_history(run: StoredRun) -> History:
    digest = MetricsIndex(run, thins=False)
    digest.catch_up()
    return History([attempt.readers for attempt in digest.attempts], thins=False)
