"""Experiments, in plain lines."""

from collections.abc import Sequence

from rankwatch.cli import output
from rankwatch.cli.plain import run_text
from rankwatch.snapshots import ranking as analysis
from rankwatch.text import duration, number, plural
from rankwatch.workflows.experiments.status import ExperimentStatus, ranked, varying
from rankwatch.workflows.experiments.store import ExperimentPlan
from rankwatch.workflows.experiments.wording import command_for, how_to_resume, state_word
from rankwatch.workflows.unsupervised import Unsupervised


def say_started(plan: ExperimentPlan, count: int, folder: str) -> None:
    if count > 1:
        output.say(f"Group {plan.group}: {count} experiments over {plural(len(plan.pool), 'host')}.")
    else:
        output.say(f"Experiment {plan.label}, in {folder}: {', '.join(plan.chosen)}.")


def how_to_pick(status: ExperimentStatus) -> str:
    lines = [
        f"  step {each.step}  {status.by} {number(each.value)}  {each.path}"
        for each in analysis.rank(status.snapshots, status.by)
        if each.state == "ok"
    ]
    return "\n".join([f"Pick a snapshot with {command_for(status.label, '--pick STEP')}. The best are:", *lines[:10]])


def print_experiments(statuses: Sequence[ExperimentStatus], as_group: bool, as_json: bool) -> None:
    if as_json:
        output.print_json(
            {"experiments": [v.to_json() for v in ranked(statuses)]} if as_group else statuses[0].to_json()
        )
    elif as_group:
        groups = list(dict.fromkeys(status.group for status in statuses))
        for group in groups:
            output.show("\n" * (group != groups[0]) + group)
            _print_group([status for status in statuses if status.group == group])
    else:
        _print_one(statuses[0])


def _print_group(statuses: Sequence[ExperimentStatus]) -> None:
    statuses, keys = ranked(statuses), varying(statuses)
    rows = [
        [
            place if status.best_value is not None else None,
            status.id,
            state_word(status.state)
            + (f" ({status.current.name})" if status.current and status.state != "waiting" else ""),
            status.host,
            number(status.best_value) + (f" ({status.by})" if status.best and status.by != statuses[0].by else ""),
            status.best.step if status.best else None,
            *map(status.parameters.get, keys),
        ]
        for place, status in enumerate(statuses, 1)
    ]
    output.show_table(["#", "ID", "STATE", "HOST", f"BEST {statuses[0].by.upper()}", "STEP", *keys], rows)
    if lost := [status.label for status in statuses if status.state == "interrupted"]:
        # Resuming the whole group would also start those that failed or were stopped.
        is_all = len(lost) > 1 and not any(status.state in ("failed", "stopped") for status in statuses)
        for label in [statuses[0].group] if is_all else lost:
            output.show(str(Unsupervised("group" if is_all else "experiment", label, how_to_resume(label))))


def _print_one(status: ExperimentStatus) -> None:
    place = f"  {status.host}:{status.folder}" if status.folder else ""
    output.show(f"{status.label}  {state_word(status.state)}{place}")
    rows = [[s.name, s.state, s.run and s.run.id, duration(s.run.elapsed_s if s.run else None)] for s in status.stages]
    output.show_table(["STAGE", "STATE", "RUN", "TIME"], rows)
    best = f"Its snapshot is {status.best.path} ({status.by} {number(status.best.value)})." if status.best else ""
    own_logs = [f"The log of {s.name} is {s.log}." for s in status.stages if s.log and not s.run]
    lines = [best, *own_logs, *(stage.note for stage in status.stages), *why(status)]
    if status.state == "picking":
        lines.append(how_to_pick(status))
    for line in filter(None, lines):
        output.show(line)


def why(status: ExperimentStatus) -> list[str]:
    """Why it has not succeeded, and what to do."""
    lines = [status.reason]
    if status.state == "failed" and status.current and (run := status.current.run) and run.state != "succeeded":
        lines += [line for line in run_text.details(run) if line not in status.reason]
        lines.append(f"`rankwatch logs {run.id}` prints its log.")
    if status.state in ("failed", "stopped", "interrupted"):
        lines.append(how_to_resume(status.label))
    return list(filter(None, lines))
