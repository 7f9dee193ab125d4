"""What tracing costs, and whether its predicted gains come true. Run it as `python benchmarks/tracer.py [PART...]`.

tracer  the one-file tracer's microseconds a batch, with all six phases
hooks   what `run --trace` adds to a batch of a tiny model on one rank
gains   4 ranks with one slowed by sleeps: the predicted gain, against the same job without the slowdown
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.profiles.inject import cases, jobs

MOST_MICROSECONDS, GAIN_TOLERANCE = 20, 0.25
FRAMEWORKS = [name for name in ("mxnet", "torch") if find_spec(name)]
LOOP = """
import timeit, rankwatch_trace as trace
body = "".join(f"with trace.phase({name!r}): pass\\n" for name in trace.PHASES) + "trace.end_batch(100, 25000)"
print(min(timeit.repeat(body, globals=globals(), number=2000, repeat=25)) / 2000 * 1e6)
"""


def tracer(folder: Path) -> bool:
    env = {**os.environ, "PYTHONPATH": str(jobs.inject_folder(folder))}
    off, on = (
        float(subprocess.check_output([sys.executable, "-c", LOOP], env=env | {"RANKWATCH_TRACE_DIR": place}))
        for place in ("", str(folder / "trace"))
    )
    print(f"tracer: {on:.1f} us a batch (at most {MOST_MICROSECONDS}); {off:.1f} us outside rankwatch")
    return on < MOST_MICROSECONDS


def hooks(folder: Path) -> None:
    for framework in FRAMEWORKS:
        off, on = (
            min(jobs.run_cases(framework, 1, ["no_sleep"] * 25, folder / framework, RANKWATCH_TRACE_HOOKS=hooked))
            * (1e6 / cases.BATCHES)
            for hooked in "01"
        )
        print(f"hooks, {framework}: {on - off:.0f} us a batch ({off:.0f} us without them, {on:.0f} us with)")


def gains(folder: Path) -> bool:
    passed, phases = True, ["batch_read", "forward", "backward"]
    for framework in FRAMEWORKS:
        _, balanced, *slowed = jobs.run_cases(framework, 4, ["no_sleep", "balanced", *phases], folder / framework)
        for index, (phase, seconds) in enumerate(zip(phases, slowed, strict=True), 2):
            verdict = jobs.analyse_case(folder / framework, index).verdict
            named = [(one.rank, one.phase) for one in verdict.stragglers]
            predicted, measured = verdict.gain_pct or 0, 100 * (seconds / balanced - 1)
            print(f"gains, {framework}, {phase}: names {named}; predicted {predicted:.1f}%, measured {measured:.1f}%")
            passed &= named == [(cases.SLOW_RANK, phase)] and abs(predicted - measured) <= GAIN_TOLERANCE * measured
    return passed


def main() -> int:
    parts = {"tracer": tracer, "hooks": hooks, "gains": gains}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    chosen = parser.parse_args().parts or list(parts)
    if not set(chosen) <= set(parts):
        parser.error(f"the parts are: {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as folder:
        failed = [name for name in chosen if parts[name](Path(folder, name)) is False]
    print(f"FAIL: {', '.join(failed)}" if failed else "ok")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
