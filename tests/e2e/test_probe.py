"""What the probe in a rank reports, all the way to the commands."""

import json

import pytest

from tests.lab.jobs import Job
from tests.profiles.inject.jobs import needs
from tests.profiles.inject.test_trainers import TRAINERS

SILENT = """
    import itertools, rankwatch_steps
    for step in itertools.count(1):
        while os.path.exists("hang"):
            time.sleep(0.05)
        rankwatch_steps.note_trainer_step(step, 100_000)
        time.sleep(0.02)
"""


@pytest.mark.slow
def test_a_job_that_prints_nothing_is_neither_silent_nor_stalled_until_it_hangs(rankwatch):
    job = Job(rankwatch, SILENT, "--stall-after", 4)
    run = job.until(lambda run: all((rank["step"] or 0) > 300 and rank["silent_s"] < 4 for rank in run["processes"]))
    assert (run["state"], run["total_steps"], run["speed_unit"]) == ("running", 100_000, "it/s")
    assert run["speed"] <= 50 and run["eta_s"] > 1900
    assert "[----------] 0% of 100,000, " in rankwatch("status", job.id).stdout
    assert "[----------] 0%" in rankwatch("ls").stdout
    assert "stalled" not in [event["kind"] for event in job.events()]
    job.touch("hang")
    assert job.until_state("stalled")["eta_s"] is None


def test_the_lines_that_follow_a_run_have_its_bar_and_the_time_left(rankwatch):
    job = Job(rankwatch, SILENT)
    watching = rankwatch.start("watch", job.id, "--plain")
    line = next(line for line in watching.stderr if " left" in line)
    assert " it/s  [----------] 0% of 100,000, " in line


def test_a_hook_that_throws_is_a_warning_and_the_job_goes_on(rankwatch):
    job = Job(rankwatch, "import rankwatch_records; rankwatch_records.hook(int)('x'); train()")
    [warning] = job.until(lambda run: run["warnings"] and run["step"])["warnings"]
    assert "builtins.int failed with ValueError" in warning and b"ValueError" not in job.log(0)


def test_no_probe_leaves_nothing_of_ours_in_the_job(rankwatch):
    source = """
        print([name for name in sys.modules if name.startswith("rankwatch")], len(os.listdir("/proc/self/task")))
        print(any(os.path.exists(folder + "/rankwatch_records.py") for folder in sys.path))
        print("step 3 loss=0.5")
    """
    job = Job(rankwatch, source, "--no-probe")
    assert (job.wait()["step"], job.log(1).splitlines()[:2]) == (3, [b"[] 1", b"False"])


@needs("transformers")
@pytest.mark.slow
def test_a_resumed_trainer_on_two_hosts_has_its_true_speed_and_whole_curve(rankwatch):
    def run(steps, *checkpoint):
        given = json.dumps({"max_steps": steps, "logging_steps": 1, "disable_tqdm": True, "report_to": "none"})
        options = ["-H", "n1,n2", "--profile", "torch", "--env", "PAUSE_S=0.1", "--env", "HF_HUB_OFFLINE=1"]
        return rankwatch.json("run", *options, "--", "python3", TRAINERS / "hugging_face.py", given, *checkpoint)

    run(10)
    resumed = run(20, "out/checkpoint-10")
    assert (resumed["state"], resumed["total_steps"], resumed["speed_unit"]) == ("succeeded", 20, "it/s")
    assert [rank["step"] for rank in resumed["processes"]] == [20, 20] and 0 < resumed["speed"] <= 10
    series = {(one["name"], one["rank"]): one["points"] for one in rankwatch.json("metrics", resumed["id"])["series"]}
    assert [point["step"] for point in series["loss", 0]] == list(range(11, 21))
    assert all(0 < point["value"] <= 10 for point in series["speed", 1])


def test_lost_steps_go_by_the_trainers_step_and_not_by_its_last_logged_one(rankwatch):
    source = """
        import rankwatch_steps
        open("m_10.pt", "w").write("weights")
        print("step 10 loss=0.5\\nkept m_10.pt")
        rankwatch_steps.note_trainer_step(17, 100)
        await_file("stop")
    """
    job = Job(rankwatch, source, "--pattern", r"kept (?P<snapshot>\S+)", "--resumes-itself", hosts="n1")
    job.until_training(17)
    assert rankwatch.json("restart", job.id)["steps_lost"] == 7


def test_after_a_restart_the_probes_count_does_not_pass_for_the_jobs_step(rankwatch):
    source = """
        import rankwatch_steps
        class Optimizer: pass
        for step in range(1, 4):
            rankwatch_steps.note_update(Optimizer)
            if RANK == 0:
                print("step", 100 * ATTEMPT + step, "loss=0.5")
        assert ATTEMPT == 2
    """
    run = Job(rankwatch, source, "--restarts", 1).wait()
    assert (run["step"], [process["step"] for process in run["processes"]]) == (203, [203, None])
