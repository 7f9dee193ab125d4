"""`rankwatch trace RUN`, from real jobs over SSH."""

from pathlib import Path

import pytest

from tests.lab import until
from tests.profiles.inject import cases, jobs

BY_HAND = """
import os, time, rankwatch_trace as trace
now = 1  # a clock that load cannot blur
trace.perf_counter = lambda: now
for batch in range(12):
    with trace.phase("forward"):
        now += 1 + (os.environ["RANK"] == os.environ["RANKWATCH_ATTEMPT"])
    trace.end_batch(10)
time.sleep(600)
"""


def named(document):
    return [(one["rank"], one["host"], one["phase"]) for one in document["stragglers"]]


def test_a_live_run_with_the_tracer_and_its_attempts(rankwatch):
    def whole(*flags):
        found = rankwatch.json("trace", "mine", *flags, check=False).get("runs")
        return found and found[0]["batches"] == 12 and found[0]

    rankwatch("run", "-H", "n1,n2", "--per-host", 2, "--name", "mine", "--detach", "--", "python3", "-c", BY_HAND)
    first = until(whole)
    assert (first["nodes"], first["ppn"], named(first)) == (2, 2, [(1, "n1", "forward")])
    rankwatch("restart", "mine")
    assert named(until(whole)) == [(2, "n2", "forward")]
    assert whole("--attempt", 1) == first


def test_a_run_with_no_trace_says_how_to_get_one(rankwatch):
    rankwatch("run", "--", "true")
    result = rankwatch("trace", "last", check=False)
    assert (result.returncode, "rankwatch run --trace" in result.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("framework", jobs.FRAMEWORKS)
def test_an_unchanged_script_on_four_ranks(rankwatch, home, framework):
    script = Path(jobs.__file__).with_name(f"train_{framework}.py")
    names = ["no_sleep", "batch_read", "balanced", "forward", "uneven"]
    names += [cases.COUNTED + name for name in ("start", "balanced", "batch_read", "forward", "backward")]
    options = ["-H", "n1,n2", "--per-host", 2, "--profile", framework, "--env", "OMP_NUM_THREADS=1", "--trace"]
    run = rankwatch.json("run", *options, "--", "python3", script, *names, timeout=280)
    assert rankwatch.json("trace", "last")["runs"][0]["batches"] == len(names) * cases.BATCHES

    folder = home / "runs" / run["id"] / "attempts/1"
    verdicts = {name: jobs.analyse_case(folder, index).verdict for index, name in enumerate(names)}
    assert verdicts["balanced"].stragglers == ()
    assert verdicts["uneven"].cause == "input_length"
    for phase in ("batch_read", "forward"):
        assert [(one.rank, one.phase) for one in verdicts[phase].stragglers] == [(cases.SLOW_RANK, phase)]

    # The slow rank waits for nobody, so its own clock gives the whole job's time. benchmarks/tracer.py uses a real one.
    log = rankwatch("logs", "last", "--rank", cases.SLOW_RANK).stdout
    seconds = dict(zip(names, jobs.seconds_in(log), strict=True))
    for phase in ("batch_read", "forward", "backward"):
        verdict, slowdown = (
            verdicts[cases.COUNTED + phase],
            seconds[cases.COUNTED + phase] / seconds["counted_balanced"],
        )
        assert [(one.rank, one.phase) for one in verdict.stragglers] == [(cases.SLOW_RANK, phase)]
        assert verdict.gain_pct == pytest.approx(100 * (slowdown - 1), rel=0.03)


@pytest.mark.slow
@jobs.needs("mxnet")
def test_the_demos_straggler(rankwatch):
    rankwatch("demo", "-H", "n1,n2", "--seconds", 6, "--fault", "straggler")
    assert named(rankwatch.json("trace", "last")["runs"][0])[0] == (1, "n2", "batch_read")
