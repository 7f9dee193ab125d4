"""All stored runs at a glance, with no host asked."""

from rankwatch.errors import RankwatchError
from rankwatch.runs.store.run import all_runs
from rankwatch.runs.view import RunView, last_known


def list_runs() -> tuple[list[RunView], list[str]]:
    """The views, newest first, and a sentence for each run that cannot be read."""
    views, problems = [], []
    for run in all_runs():
        try:
            views.append(last_known(run))
        except RankwatchError as error:
            problems += [str(error)] * run.exists()
    return sorted(views, key=lambda view: -view.created), problems
