"""A scaling sweep's folder of results: making it, filling it, and reading one back."""

import contextlib
import json
import re
import time
from pathlib import Path

from msgspec import Struct

from rankwatch import files
from rankwatch.errors import InputError
from rankwatch.hosts.write import to_spec
from rankwatch.metrics.logs.log_stream import LogStream
from rankwatch.structs import replace
from rankwatch.text import printable, strict_json
from rankwatch.typed_json import from_json
from rankwatch.workflows.benchmarks.scaling import Curve, Result
from rankwatch.workflows.benchmarks.scaling_csv import from_csv, to_csv
from rankwatch.workflows.benchmarks.scaling_svg import speedup_svg
from rankwatch.workflows.states import UNDER_WAY, WorkflowState
from rankwatch.workflows.sweeps.out_folder import LOG, PLOT, SUMMARY, make_room
from rankwatch.workflows.sweeps.status import PointStatus, SweepReader, SweepStatus
from rankwatch.workflows.sweeps.store import FORMAT, Mark, Sweep, SweepKind, SweepPlan, all_sweeps, store_sweep


class _Network(Struct, frozen=True):
    name: str
    batch: int | None
    points: tuple[Result, ...]


class _Summary(Struct, frozen=True):
    """What is read back from the sweep.json in --out."""

    format: int
    networks: tuple[_Network, ...]
    device: str | None = None
    unit: str = "images/s"
    note: str = ""


def create_sweep(plan: SweepPlan) -> tuple[Sweep, list[str]]:
    """Store a sweep, and make room for its results. Nothing is launched. Also returns what the user should know."""
    if plan.kind != SweepKind.SCALE:
        return store_sweep(plan), []
    out = Path(plan.out) if plan.out else None
    owner, notes = _take_folder(out, Path(plan.job.origin)) if out else (None, [])
    if owner and owner.has_work():
        owner.ask_to_stop()
        plan = replace(plan, replaces=owner.id)
        notes.append(f"Its sweep, {owner.id}, was interrupted, and is stopped first.")
    sweep = store_sweep(plan)
    sweep.mark(Mark.CHANGED)
    log(sweep, f"sweep {sweep.id} of {plan.name} on {to_spec(plan.job.hosts)}. {plan.note}".strip())
    return sweep, notes


def _take_folder(out: Path, origin: Path) -> tuple[Sweep | None, list[str]]:
    """Returns the sweep that had it, and what the user should know."""
    owners = _sweeps_at(out)
    for owner in owners:
        if owner.is_supervised():
            raise InputError(
                f"Sweep {owner.id} is still writing to {out}. Return to it with --resume, end it with --stop, "
                "or give another --out."
            )
    try:
        aside = make_room(out, origin, is_stored=bool(owners))
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. Give another --out.") from None
    # One whose results were deleted must not write over those of the new sweep.
    for owner in owners:
        owner.write("out", str(aside if aside and owner is owners[0] else owner.folder / "results"))
    return next(iter(owners), None), [f"The earlier {out} is now {aside}."] if aside else []


def _sweeps_at(folder: Path) -> list[Sweep]:
    """Newest first. The folder may have been deleted."""
    return [
        sweep
        for sweep in all_sweeps()
        if sweep.plan.kind == SweepKind.SCALE and sweep.out.resolve() == folder.resolve()
    ]


def sweep_in(folder: Path) -> Sweep | None:
    """The stored sweep whose results these are."""
    return next(iter(_sweeps_at(folder)), None) if folder.is_dir() else None


def _file_name(name: str) -> str:
    return re.sub(r"^\.|[^\w.+-]", "_", name)[-100:]


def log(sweep: Sweep, text: str) -> None:
    """Add to benchmark.log."""
    if sweep.plan.kind == SweepKind.SCALE:
        with contextlib.suppress(OSError):
            sweep.out.mkdir(parents=True, exist_ok=True)
            with (sweep.out / LOG).open("a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(text)}\n")


def write_results(sweep: Sweep, status: SweepStatus, label: str | None = None) -> None:
    """The tables and the plot, and the output and hosts of the point `label` and of any that lack them."""
    out = sweep.out
    out.mkdir(parents=True, exist_ok=True)
    for point in status.points:
        is_missing = point.run and point.state not in UNDER_WAY and not _log_path(sweep, point.label).exists()
        if point.label == label or is_missing:
            _write_point(sweep, point.label)
    for curve in status.curves:
        files.write_atomically(out / f"{_file_name(curve.name)}.csv", to_csv(curve))
    files.write_atomically(out / PLOT, speedup_svg(status.curves, status.device, status.unit))
    kept = {key: value for key, value in status.to_json().items() if key not in ("state", "problem", "left_s", "out")}
    files.write_atomically(out / SUMMARY, strict_json({"format": FORMAT} | kept) + "\n")


def _log_path(sweep: Sweep, label: str) -> Path:
    return sweep.out / f"{_file_name(label)}_log"


def _write_point(sweep: Sweep, label: str) -> None:
    indexes, stem = sweep.trials_of(label), _file_name(label)
    hosts = sweep.job_of(indexes[0]).hosts
    files.write_atomically(sweep.out / f"{stem}_workers", "".join(f"{host.label}\n" for host in hosts))
    with _log_path(sweep, label).open("wb") as file:
        for index in indexes:
            if (outcome := sweep.outcome(index)) and (run := sweep.run_of(index)) and (attempt := run.latest()):
                file.write(f"# run {run.id}: {printable(outcome.cause or outcome.state)}\n".encode())
                file.writelines(LogStream(attempt).read(is_last=True))


def read_results(folder: Path) -> SweepStatus:
    """A finished sweep, from its folder alone. The old script's has only the tables."""
    if sweep := sweep_in(folder):
        return SweepReader(sweep).read()
    if not folder.exists():
        raise InputError(f"There is no folder {folder}. Give the --out of a sweep.")
    tables = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".csv") if folder.is_dir() else [folder]
    summary = _read_summary(folder / SUMMARY)
    known = {_file_name(net.name): Curve(net.name, net.points, net.batch) for net in summary.networks}
    curves = []
    for path in (path for path in tables if not path.name.startswith(".")):
        curve = from_csv(path.stem, files.read_text(path, "sweep's table"), str(path))
        # The tables decide. The summary adds what they cannot hold, unless one has been edited since.
        fuller = known.get(path.stem)
        curves.append(fuller if fuller and to_csv(fuller) == to_csv(curve) else curve)
    if not curves:
        raise InputError(f"{folder} has no NAME.csv. Give the --out of a sweep.")
    points = tuple(
        PointStatus(f"{curve.name}_{result.devices}", curve.name, result.state, result.cause, result=result)
        for curve in curves
        for result in curve.results
    )
    is_whole = all(curve.results for curve in curves) and all(point.is_settled for point in points)
    state = WorkflowState.SUCCEEDED if is_whole else WorkflowState.FAILED
    status = SweepStatus("", SweepKind.SCALE, folder.resolve().name, state, points, tuple(curves), out=str(folder))
    return replace(status, device=summary.device, unit=summary.unit, note=summary.note)


def _read_summary(path: Path) -> _Summary:
    """An empty one, where it is missing or spoiled."""
    with contextlib.suppress(InputError, ValueError, RecursionError):
        summary = from_json(json.loads(files.read_text(path, "sweep's summary")), _Summary)
        if summary.format <= FORMAT:
            return summary
    return _Summary(FORMAT, ())
