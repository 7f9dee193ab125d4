"""What tracing costs, and whether its predicted gains come true. Run it as `python benchmarks/tracer.py [PART...]`.

tracer  the one-file tracer's microseconds a batch, with all six phases
hooks   what `run --trace` adds to a batch on the CPU: of a tiny model on one rank, and of a larger one on two
gains   4 ranks with one slowed by sleeps: the predicted gain, against the same job without the slowdown
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.profiles.inject import cases, jobs

MOST_MICROSECONDS, GAIN_TOLERANCE = 20, 0.25
FRAMEWORKS = [name for name in ("mxnet", "torch") if find_spec(name)]
LOOP = """
import timeit, rankwatch_trace as trace
body = "".join(f"with trace.phase({name!r}): pass\\n" for name in trace.PHASES) + "trace.end_batch(100, 25000)"
print(min(timeit.repeat(body, globals=globals(), number=2000, repeat=25)) / 2000 * 1e6)
"""


class Row(NamedTuple):
    """`passed` is None where there is no target."""

    what: str
    unit: str
    ours: float
    peer_name: str
    peer: float
    passed: bool | None = None


def tracer(folder: Path) -> Iterator[Row]:
    env = {**os.environ, "PYTHONPATH": str(jobs.inject_folder(folder))}
    off, on = (
        float(subprocess.check_output([sys.executable, "-c", LOOP], env=env | {"RANKWATCH_TRACE_DIR": place}))
        for place in ("", str(folder / "trace"))
    )
    yield Row("tracer, six phases", "us a batch", on, "outside rankwatch", off, on < MOST_MICROSECONDS)


def hooks(folder: Path) -> Iterator[Row]:
    models = [("a tiny model, CPU time", 1, 8, 20), ("a million weights, 2 ranks", 2, 1000, 5)]
    for framework, (model, ranks, width, epochs) in product(FRAMEWORKS, models):
        clock = "process_time" if ranks == 1 else "perf_counter"  # lost overlap shows only on the wall
        seconds: dict[str, list[float]] = {"0": [], "1": []}
        for hooked in "0110":
            variables = {"RANKWATCH_TRACE_HOOKS": hooked, "WIDTH": str(width), "CLOCK": clock}
            seconds[hooked] += jobs.run_cases(framework, ranks, ["no_sleep"] * epochs, folder, **variables)
        off, on = (min(tries) * 1000 / cases.BATCHES for tries in seconds.values())
        yield Row(f"hooks, {framework}, {model}", "ms a batch", on, "without --trace", off)


def gains(folder: Path) -> Iterator[Row]:
    phases = ["batch_read", "forward", "backward"]
    for framework in FRAMEWORKS:
        _, balanced, *slowed = jobs.run_cases(framework, 4, ["no_sleep", "balanced", *phases], folder / framework)
        for index, (phase, seconds) in enumerate(zip(phases, slowed, strict=True), 2):
            verdict = jobs.analyse_case(folder / framework, index).verdict
            is_named = [(one.rank, one.phase) for one in verdict.stragglers] == [(cases.SLOW_RANK, phase)]
            predicted, measured = verdict.gain_pct or 0, 100 * (seconds / balanced - 1)
            passed = is_named and abs(predicted - measured) <= GAIN_TOLERANCE * measured
            yield Row(f"predicted gain, {framework}, {phase}", "%", predicted, "measured", measured, passed)


PARTS = {"tracer": tracer, "hooks": hooks, "gains": gains}


def measure(parts: Sequence[str] = tuple(PARTS)) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [row for name in parts for row in PARTS[name](Path(folder, name))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    chosen = parser.parse_args().parts or list(PARTS)
    if not set(chosen) <= set(PARTS):
        parser.error(f"the parts are: {', '.join(PARTS)}")
    rows = measure(chosen)
    for row in rows:
        mark = {True: "ok", False: "FAIL", None: ""}[row.passed]
        print(f"{mark:4} {row.what:42} {row.ours:6.2f} {row.unit}; {row.peer_name} {row.peer:.2f}")
    return any(row.passed is False for row in rows)


if __name__ == "__main__":
    sys.exit(main())
