"""A sweep, in plain lines."""

import contextlib
import time
from collections.abc import Sequence
from statistics import median

from rankwatch.api.sweeps import (
    AsyncSweep,
    PointState,
    PointStatus,
    SweepStatus,
    bandwidth,
    how_to_go_on,
    sparse,
    wording,
)
from rankwatch.api.unsupervised import Unsupervised
from rankwatch.api.workflows import WorkflowState, state_word
from rankwatch.cli import output
from rankwatch.text import duration, number


async def narrate(sweep: AsyncSweep, as_json: bool) -> None:
    """Tell each point as it starts and ends, and pass on the log lines of `bandwidth` and `sparse`."""
    earlier = None
    while not (earlier and earlier.finished):
        status = await sweep.next_status()
        with contextlib.suppress(OSError):  # The terminal may have gone.
            for at, point in enumerate(status.points):
                _pass_on_log(sweep, point, as_json)
                is_news = point.state != (earlier.points[at].state if earlier else None)
                if is_news and point.state != PointState.PENDING and len(status.points) > 1:
                    is_timed = status.left_s and point.state == PointState.RUNNING
                    left = f"; about {duration(status.left_s)} left" if is_timed else ""
                    output.say(f"{time.strftime('%H:%M:%S')}  {wording.point_line(status, point)}{left}")
            if status.problem and not (earlier and earlier.problem):
                output.say(status.problem)
        earlier = status


def _pass_on_log(sweep: AsyncSweep, point: PointStatus, as_json: bool) -> None:
    ranks, write = sweep.plan.shown_ranks, output.say if as_json else output.show
    for rank, line in sweep.new_lines(point) if ranks and point.run else ():
        if rank in ranks:
            write(f"[{rank}] {line}" if len(ranks) > 1 else line)


def print_results(status: SweepStatus, as_json: bool) -> None:
    causes = [wording.point_line(status, point) for point in status.gaps]
    if as_json:
        output.print_json(status.to_json())
        for cause in causes:
            output.say(cause)
        return
    {"scale": _print_points, "bandwidth": _print_rates, "sparse": _print_epochs}[status.kind](status)
    fetched = [f"Brought back {path}" for point in status.points for path in point.fetched]
    where = f"The results are in {status.out}." if status.out and status.id else ""
    for line in filter(None, [*wording.findings(status), *causes, status.note, status.problem, *fetched, where]):
        output.show(line)


def _print_points(status: SweepStatus) -> None:
    is_repeated = any(point.result and point.result.spread is not None for point in status.points)
    rows = []
    for point in status.points:
        if result := point.result:
            speedup, efficiency = wording.gains(status, point)
            spread = [wording.percent(result.spread)] if is_repeated else []
            figures = [number(result.speed), number(speedup), wording.percent(efficiency), *spread, result.samples]
            state = "not steady" if result.steady is False else point.state
            rows.append([point.group, result.devices, result.nodes, *figures, state])
    counts = (f"{status.noun.upper()}S", "HOSTS", status.unit.upper())
    output.show_table(
        ("NETWORK", *counts, "SPEEDUP", "EFFICIENCY", *(["SPREAD"] if is_repeated else []), "SAMPLES", "STATE"), rows
    )


def _print_rates(status: SweepStatus) -> None:
    logs = {rank: log for rank, log in sorted(status.bandwidth_logs.items()) if log.iterations}
    rows = [
        [
            rank,
            status.hosts.get(rank),
            number(median(step.gb_per_s for step in log.iterations)),
            number(log.median_wire_rate),
            wording.error_text(log.worst_error),
        ]
        for rank, log in logs.items()
    ]
    if rows:
        output.show_table(("RANK", "HOST", f"GB/S PER {status.noun.upper()}", "WIRE GB/S", "ERROR"), rows)
    rates = bandwidth.host_rates(logs, status.hosts)
    if len(rates) < len(rows) and any(rate.wire_gb_per_s for rate in rates):
        output.show_table(("HOST", "WIRE GB/S"), ([rate.host, number(rate.wire_gb_per_s)] for rate in rates))


def _print_epochs(status: SweepStatus) -> None:
    rows = [
        [
            rank,
            status.hosts.get(rank),
            status.noun,
            len(log.epoch_seconds),
            number(log.mean_epoch_seconds),
            number(log.accuracy[-1]),
            number(log.total_seconds),
        ]
        for rank, log in sorted(status.sparse_logs.get(status.points[-1].group, {}).items())
        if log.epoch_seconds
    ]
    if rows:
        output.show_table(("RANK", "HOST", "DEVICE", "EPOCHS", "S/EPOCH", "ACCURACY", "TOTAL S"), rows)
    if status.parts:
        output.show_table(("PART", "MS/BATCH", "OF THE WHOLE", ""), map(_part_row, status.parts))


def _part_row(part: sparse.Part) -> list[str]:
    bar = "#" * round(30 * min(1.5, part.share or 0))
    return [part.name, number(part.batch_seconds and part.batch_seconds * 1000), wording.percent(part.share), bar]


def print_list(statuses: Sequence[SweepStatus], kind: str, as_json: bool) -> None:
    if as_json:
        keys = ("id", "name", "state", "created", "out", "done")
        output.print_json({"sweeps": [{key: getattr(status, key) for key in keys} for status in statuses]})
    elif statuses:
        ages = [duration(time.time() - (status.created or 0)) for status in statuses]
        rows = (
            [v.id, v.name, state_word(v.state), wording.percent(v.done), age, v.out]
            for v, age in zip(statuses, ages, strict=True)
        )
        output.show_table(("ID", "NAME", "STATE", "DONE", "AGE", "RESULTS"), rows)
    else:
        output.show(f"There are none yet. `rankwatch {kind} --help` says how to start one.")
    say_if_unsupervised(statuses)


def say_if_unsupervised(statuses: Sequence[SweepStatus]) -> None:
    for status in statuses:
        if status.state == WorkflowState.PAUSED:
            output.say(str(Unsupervised("sweep", status.id, how_to_go_on(status.kind, status.id))))
