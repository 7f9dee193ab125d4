"""How often the probe writes. No framework is needed for that."""

import json

import pytest

PROBED = {"RANKWATCH_PROBE": ".", "RANK": "0"}
WITH_THREAD = PROBED | {"RANKWATCH_STACKS": "stacks"}
# A week of 10 ms steps, on a clock of the test's own. One step in each second stands for the others.
A_WEEK = """
    import time
    now = 0.0
    time.time = time.monotonic = lambda: now
    import rankwatch_steps as steps, rankwatch_values as values
    for second in range(0, 7 * 86400):
        now = second + 0.5
        steps.note_trainer_step(100 * second, 10**8)
        values.note("trainer", {"loss": 1 / (second + 3), "learning_rate": 1 / 3}, 100 * second)
    values.note("trainer", {"eval_loss": 0.25}, 100 * second)
"""


def written(tmp_path, rank=0):
    return [json.loads(line) for line in (tmp_path / f"worker-{rank}.probe").read_text().splitlines()]


def test_a_rank_that_hangs_still_tells_its_last_step_and_then_nothing(python, tmp_path):
    code = """
        import os, time, rankwatch_steps as steps
        for step in range(1, 1001):
            steps.note_trainer_step(step, None)
        while not os.path.exists("worker-0.probe") or '"step":1000' not in open("worker-0.probe").read():
            time.sleep(0.02)
    """
    python(code, **WITH_THREAD)
    steps = [record["step"] for record in written(tmp_path)]
    assert len(steps) < 10 and steps[-1] == 1000 and steps.count(1000) == 1


def test_without_stacks_there_is_no_thread_and_the_last_step_is_still_told(python, tmp_path):
    code = """
        import os, rankwatch_steps as steps
        for step in range(1, 11):
            steps.note_trainer_step(step, None)
        print(len(os.listdir("/proc/self/task")))
    """
    assert python(code, **PROBED).stdout == "1\n"
    assert written(tmp_path)[-1]["step"] == 10


def test_start_up_and_a_resume_are_no_part_of_the_pace(python, tmp_path):
    code = """
        import time
        now = 0.0
        time.time = time.monotonic = lambda: now
        import rankwatch_steps as steps
        steps.note_trainer_start(600, 700)
        for step in range(601, 701):
            now = 30 + step / 8
            steps.note_trainer_step(step, 700)
    """
    python(code, **PROBED)
    assert {record["pace"] for record in written(tmp_path) if "pace" in record} == {8}


@pytest.mark.slow
@pytest.mark.parametrize("python", ["ours"], indirect=True)
def test_a_week_of_fast_steps_takes_megabytes(python, tmp_path):
    python(A_WEEK, **PROBED | {"RANK": "1", "WORLD_SIZE": "1024"})
    assert (tmp_path / "worker-1.probe").stat().st_size < 8e6
    records = written(tmp_path, 1)
    assert any(record.get("values", {}).get("eval_loss") == 0.25 for record in records[-3:])
    assert max(record["step"] for record in records if record["kind"] == "step") == 100 * (7 * 86400 - 1)


def test_an_engines_update_counts_once_however_often_it_steps_its_optimizer(python, tmp_path):
    code = """
        import rankwatch_steps as steps
        engine, optimizer = set(), set()
        steps.note_update(optimizer)  # Older releases of ZeRO make the optimizer's state so.
        steps.note_engine()
        for earlier in range(500, 506):
            steps.note_update(optimizer)
            steps.note_update(optimizer)
            assert steps.current() in (None, earlier)
            steps.note_engine_update(engine, earlier)
    """
    python(code, **PROBED)
    assert written(tmp_path)[-1]["step"] == 506
