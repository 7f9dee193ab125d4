"""A sweep, in plain lines."""

import time
from collections.abc import Sequence
from statistics import fmean, median

from rankwatch.cli import output
from rankwatch.text import duration, number, plural
from rankwatch.workflows.benchmarks import bandwidth, sparse
from rankwatch.workflows.sweeps import wording
from rankwatch.workflows.sweeps.store import Sweep
from rankwatch.workflows.sweeps.tails import LogTails
from rankwatch.workflows.sweeps.view import SweepView
from rankwatch.workflows.unsupervised import Unsupervised


def has_started(sweep: Sweep) -> str:
    recipe = sweep.recipe
    size = f"{plural(len(recipe.trials), 'run')} on {plural(len(recipe.job.hosts), 'host')}"
    return f"Sweep {sweep.id} ({recipe.name}) has started: {size}."


class Narrator:
    """Tells each point as it starts and ends, and passes on the log lines of `bandwidth` and `sparse`."""

    def __init__(self, sweep: Sweep, as_json: bool) -> None:
        self._sweep, self._tails = sweep, LogTails()
        self._print = output.say if as_json else output.show
        self._states: dict[str, str] = {}
        self._problem = ""
        recipe = sweep.recipe
        self._ranks = () if recipe.kind == "scale" else recipe.settings.get("enable_logging_for", [0])

    def tell(self, view: SweepView) -> None:
        for point in view.points:
            if self._ranks and point.run:
                self._pass_on_log(point.label)
            is_news = point.state != self._states.get(point.label)
            self._states[point.label] = point.state
            if is_news and point.state != "pending" and len(view.points) > 1:
                left = f"; about {duration(view.left_s)} left" * bool(view.left_s and point.state == "running")
                output.say(f"{time.strftime('%H:%M:%S')}  {wording.point_line(view, point)}{left}")
        if view.problem and not self._problem:
            output.say(view.problem)
        self._problem = view.problem

    def _pass_on_log(self, label: str) -> None:
        run = self._sweep.run_of(self._sweep.trials_of(label)[0])
        for worker, text in self._tails.read(run) if run else ():
            for line in text.splitlines() if worker.rank in self._ranks else ():
                if not sparse.is_result_line(line):
                    self._print(f"[{worker.rank}] " * (len(self._ranks) > 1) + line)


def print_results(view: SweepView, as_json: bool) -> None:
    causes = [wording.point_line(view, point) for point in view.gaps]
    if as_json:
        output.print_json(view.to_json())
        for cause in causes:
            output.say(cause)
        return
    {"scale": _print_points, "bandwidth": _print_rates, "sparse": _print_epochs}[view.kind](view)
    fetched = [f"Brought back {path}" for point in view.points for path in point.fetched]
    where = f"The results are in {view.out}." * bool(view.out and view.id)
    for line in filter(None, [*wording.findings(view), *causes, view.note, view.problem, *fetched, where]):
        output.show(line)


def _print_points(view: SweepView) -> None:
    is_repeated = any(point.result and point.result.spread is not None for point in view.points)
    rows = []
    for point in view.points:
        if result := point.result:
            speedup, efficiency = wording.gains(view, point)
            spread = [wording.percent(result.spread)] * is_repeated
            figures = [number(result.speed), number(speedup), wording.percent(efficiency), *spread, result.samples]
            state = "not steady" if result.steady is False else point.state
            rows.append([point.group, result.devices, result.nodes, *figures, state])
    counts = (f"{view.noun.upper()}S", "HOSTS", view.unit.upper())
    output.show_table(
        ("NETWORK", *counts, "SPEEDUP", "EFFICIENCY", *["SPREAD"] * is_repeated, "SAMPLES", "STATE"), rows
    )


def _print_rates(view: SweepView) -> None:
    logs = {rank: log for rank, log in sorted(view.bandwidth_logs.items()) if log.iterations}
    rows = [
        [
            rank,
            view.hosts.get(rank),
            number(median(step.gb_per_s for step in log.iterations)),
            number(log.median_wire_rate),
            wording.error_text(log.worst_error),
        ]
        for rank, log in logs.items()
    ]
    if rows:
        output.show_table(("RANK", "HOST", f"GB/S PER {view.noun.upper()}", "WIRE GB/S", "ERROR"), rows)
    rates = bandwidth.host_rates(logs, view.hosts)
    if len(rates) < len(rows) and any(rate.wire_gb_per_s for rate in rates):
        output.show_table(("HOST", "WIRE GB/S"), ([rate.host, number(rate.wire_gb_per_s)] for rate in rates))


def _print_epochs(view: SweepView) -> None:
    rows = [
        [
            rank,
            view.hosts.get(rank),
            view.noun,
            len(log.epoch_seconds),
            number(fmean(log.epoch_seconds[1:] or log.epoch_seconds)),
            number(log.accuracy[-1]),
            number(log.total_seconds),
        ]
        for rank, log in sorted(view.sparse_logs.get(view.points[-1].group, {}).items())
        if log.epoch_seconds
    ]
    if rows:
        output.show_table(("RANK", "HOST", "DEVICE", "EPOCHS", "S/EPOCH", "ACCURACY", "TOTAL S"), rows)
    if view.parts:
        output.show_table(("PART", "MS/BATCH", "OF THE WHOLE", ""), map(_part_row, view.parts))


def _part_row(part: sparse.Part) -> list[str]:
    bar = "#" * round(30 * min(1.5, part.share or 0))
    return [part.name, number(part.batch_seconds and part.batch_seconds * 1000), wording.percent(part.share), bar]


def print_list(views: Sequence[SweepView], kind: str, as_json: bool) -> None:
    if as_json:
        keys = ("id", "name", "state", "created", "out", "done")
        output.print_json({"sweeps": [{key: getattr(view, key) for key in keys} for view in views]})
    elif views:
        ages = [duration(time.time() - (view.created or 0)) for view in views]
        rows = (
            [v.id, v.name, wording.state_word(v.state), wording.percent(v.done), age, v.out]
            for v, age in zip(views, ages, strict=True)
        )
        output.show_table(("ID", "NAME", "STATE", "DONE", "AGE", "RESULTS"), rows)
    else:
        output.show(f"There are none yet. `rankwatch {kind} --help` says how to start one.")
    say_if_unsupervised(views)


def say_if_unsupervised(views: Sequence[SweepView]) -> None:
    for view in views:
        if view.state == "paused":
            output.say(str(Unsupervised("sweep", view.id, wording.how_to_go_on(view.kind, view.id))))
