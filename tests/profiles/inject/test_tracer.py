import pytest

from rankwatch.external.traces import TraceFolder
from rankwatch.metrics.traces import PHASES

# The clock moves only when it is told to, by whole multiples of 1/64 s.
CLOCK = """
import os, time
now = [1.0]
time.perf_counter = lambda: now[0]
def spend(ticks): now[0] += ticks / 64
import rankwatch_trace as trace
"""
TICK = 15625  # microseconds
LOOP = f"""{CLOCK}
spend(100)
for batch in range(3):
    for ticks, name in enumerate({PHASES}, 1):
        with trace.phase(name): spend(ticks)
    spend(9)
    trace.end_batch(tracelen=50 + batch, arsize=1000)
print("trained")
"""


def test_each_phase_lands_in_its_column(python, tmp_path):
    python(LOOP, RANKWATCH_TRACE_DIR="new/trace", RANK="3")
    table = TraceFolder(tmp_path / "new/trace").table()
    assert (table.ranks.tolist(), table["tracelen"].tolist(), table["arsize"].max()) == ([3], [[50, 51, 52]], 1000)
    for ticks, phase in [*enumerate(PHASES, 1), (30, "duration")]:
        assert table[phase].tolist() == [[ticks * TICK] * 3], phase


def test_an_inner_phase_pauses_the_outer_and_a_row_outlasts_a_kill(python, tmp_path):
    code = """
with trace.phase("backward"):
    spend(1)
    try:
        with trace.phase("gradient_allreduce"): spend(5); raise KeyError
    except KeyError: spend(2)
if not os.fork(): trace.end_batch(); os._exit(0)
os.wait()
trace.end_batch()
os._exit(0)
"""
    python(CLOCK + code, RANKWATCH_TRACE_DIR="trace")
    table = TraceFolder(tmp_path / "trace").table()
    assert (table["backward"].item(), table["gradient_allreduce"].item()) == (3 * TICK, 5 * TICK)
    assert table.skipped.repeated_rows == 0


def test_outside_rankwatch_it_does_nothing(python, tmp_path):
    before = set(tmp_path.iterdir())
    result = python(LOOP + "with trace.phase('typo'): pass")
    assert (result.stdout, result.stderr, set(tmp_path.iterdir())) == ("trained\n", "", before)


@pytest.mark.parametrize(
    ("folder", "code", "message"),
    [
        ("/dev/null/trace", LOOP, "tracing stops"),
        ("trace", LOOP.replace("50 + batch", "'long'"), "tracing stops"),
        ("trace", LOOP.replace("phase(name)", "phase('foward')"), "no phase 'foward'"),
    ],
    ids=["folder", "tracelen", "phase"],
)
def test_a_mistake_is_said_once_and_the_job_goes_on(python, folder, code, message):
    result = python(code, RANKWATCH_TRACE_DIR=folder)
    (said,) = result.stderr.splitlines()
    assert (result.stdout, message in said) == ("trained\n", True)
