"""Experiments, in plain lines."""

from collections.abc import Sequence

from rankwatch.cli import output
from rankwatch.cli.plain import run_text
from rankwatch.snapshots import ranking as analysis
from rankwatch.text import duration, number, plural
from rankwatch.workflows.experiments.store import ExperimentPlan
from rankwatch.workflows.experiments.view import ExperimentView, ranked, varying
from rankwatch.workflows.experiments.wording import command_for, how_to_resume, state_word
from rankwatch.workflows.unsupervised import Unsupervised


def say_started(plan: ExperimentPlan, count: int, folder: str) -> None:
    if count > 1:
        output.say(f"Group {plan.group}: {count} experiments over {plural(len(plan.pool), 'host')}.")
    else:
        output.say(f"Experiment {plan.label}, in {folder}: {', '.join(plan.chosen)}.")


def how_to_pick(view: ExperimentView) -> str:
    lines = [
        f"  step {each.step}  {view.by} {number(each.value)}  {each.path}"
        for each in analysis.rank(view.snapshots, view.by)
        if each.state == "ok"
    ]
    return "\n".join([f"Pick a snapshot with {command_for(view.label, '--pick STEP')}. The best are:", *lines[:10]])


def print_experiments(views: Sequence[ExperimentView], as_group: bool, as_json: bool) -> None:
    if as_json:
        output.print_json({"experiments": [v.to_json() for v in ranked(views)]} if as_group else views[0].to_json())
    elif as_group:
        groups = list(dict.fromkeys(view.group for view in views))
        for group in groups:
            output.show("\n" * (group != groups[0]) + group)
            _print_group([view for view in views if view.group == group])
    else:
        _print_one(views[0])


def _print_group(views: Sequence[ExperimentView]) -> None:
    views, keys = ranked(views), varying(views)
    rows = [
        [
            place if view.best_value is not None else None,
            view.id,
            state_word(view.state) + (f" ({view.current.name})" if view.current and view.state != "waiting" else ""),
            view.host,
            number(view.best_value) + (f" ({view.by})" if view.best and view.by != views[0].by else ""),
            view.best.step if view.best else None,
            *map(view.parameters.get, keys),
        ]
        for place, view in enumerate(views, 1)
    ]
    output.show_table(["#", "ID", "STATE", "HOST", f"BEST {views[0].by.upper()}", "STEP", *keys], rows)
    if lost := [view.label for view in views if view.state == "interrupted"]:
        # Resuming the whole group would also start those that failed or were stopped.
        is_all = len(lost) > 1 and not any(view.state in ("failed", "stopped") for view in views)
        for label in [views[0].group] if is_all else lost:
            output.show(str(Unsupervised("group" if is_all else "experiment", label, how_to_resume(label))))


def _print_one(view: ExperimentView) -> None:
    place = f"  {view.host}:{view.folder}" if view.folder else ""
    output.show(f"{view.label}  {state_word(view.state)}{place}")
    rows = [[s.name, s.state, s.run and s.run.id, duration(s.run.elapsed_s if s.run else None)] for s in view.stages]
    output.show_table(["STAGE", "STATE", "RUN", "TIME"], rows)
    best = f"Its snapshot is {view.best.path} ({view.by} {number(view.best.value)})." if view.best else ""
    own_logs = [f"The log of {s.name} is {s.log}." for s in view.stages if s.log and not s.run]
    lines = [best, *own_logs, *(stage.note for stage in view.stages), *why(view)]
    if view.state == "picking":
        lines.append(how_to_pick(view))
    for line in filter(None, lines):
        output.show(line)


def why(view: ExperimentView) -> list[str]:
    """Why it has not succeeded, and what to do."""
    lines = [view.reason]
    if view.state == "failed" and view.current and (run := view.current.run) and run.state != "succeeded":
        lines += [line for line in run_text.details(run) if line not in view.reason]
        lines.append(f"`rankwatch logs {run.id}` prints its log.")
    if view.state in ("failed", "stopped", "interrupted"):
        lines.append(how_to_resume(view.label))
    return list(filter(None, lines))
