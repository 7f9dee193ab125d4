"""Hangs and failures under NCCL, and jobs that only look hung.

The ranks share a GPU, which those that wait keep busy. So one that sleeps seems to compute, and without --stall-after
it would take a minute to be called stalled.
"""

import pytest

pytestmark = pytest.mark.gpu


def suspects(found):
    return [suspect["rank"] for suspect in found["suspects"]]


def stalled(job):
    return job.until(lambda run: run["finished"] or (run["state"] == "stalled" and run["step"]), 70)


@pytest.mark.parametrize(
    "command",
    ["ddp.py asleep", "ddp.py asleep --fsdp", "-m torch.distributed.run --nproc-per-node 3 ddp.py asleep"],
    ids=["ddp", "fsdp", "torchrun"],
)
def test_the_rank_that_never_arrives_is_named(rankwatch, launch, command):
    job = launch(command, "--stall-after", 12, ranks=1 if "torch.distributed.run" in command else 3)
    assert suspects(stalled(job)) == [1]
    why = rankwatch.json("why", job.id)
    assert "read_batch" in why["suspects"][0]["reason"]
    assert [why["collective"][key] for key in ("kind", "waiting", "missing")] == ["missing", [0, 2], [1]]
    assert rankwatch.json("kill", job.id)["survivors"] == []


def test_a_rank_that_never_joins_is_named(launch):
    job = launch("ddp.py never-joins", "--stall-after", 15, ranks=3)
    assert suspects(job.until_state("stalled")) == [1]


def test_a_rank_that_skips_a_send_is_named(launch):
    assert suspects(stalled(launch("ddp.py skips-a-send", "--stall-after", 12))) == [1]


def test_a_rank_that_runs_out_of_batches_is_named_and_the_deadlock_is_ended(launch):
    job = launch("ddp.py fewer-batches", "--on-stall", "kill", ranks=3)
    run = job.until(lambda run: run["finished"], 70)
    assert (run["state"], suspects(run)) == ("killed", [1])


def test_ras_names_the_rank_where_there_is_no_probe(rankwatch, launch):
    job = launch("ddp.py asleep", "--no-probe", "--stall-after", 20, ranks=3)
    job.until_state("stalled")
    why = rankwatch.json("why", job.id)
    assert (suspects(why), why["collective"]["missing"]) == ([1], [1])


@pytest.mark.parametrize("timing", [0, 1])
def test_a_long_kernel_gets_no_other_rank_blamed(launch, timing):
    options = ("--stall-after", 8, "--env", f"TORCH_NCCL_ENABLE_TIMING={timing}")
    run = stalled(launch("ddp.py long-kernel", *options, ranks=3))
    assert run["state"] == "stalled" and suspects(run) in ([], [1])


@pytest.mark.parametrize("command", ["ddp.py long-evaluation", "graphed.py"])
def test_a_healthy_job_that_is_silent_is_no_stall(launch, command):
    job = launch(command, "--on-stall", "kill")
    assert job.wait()["state"] == "succeeded"
    assert [event for event in job.events() if "stall" in event["kind"]] == []


def test_the_watchdogs_time_out_is_traced_to_the_absent_rank(rankwatch, launch, tmp_path):
    (tmp_path / "dumps").mkdir()
    dumps = f"TORCH_FR_DUMP_TEMP_FILE={tmp_path}/dumps/rank_"
    quick_exit = "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC=2000"
    job = launch("ddp.py asleep --timeout 15", "--env", dumps, "--env", quick_exit, ranks=3)
    run = job.wait()
    assert (run["state"], run["failure"]["kind"], suspects(run)[:1]) == ("failed", "nccl_timeout", [1])
    assert suspects(rankwatch.json("why", tmp_path / "dumps")) == [1]


@pytest.mark.parametrize(
    ("fault", "kind", "whose"), [("out-of-memory", "cuda_oom", "setup"), ("bad-index", "cuda_error", "code")]
)
def test_a_cuda_failure_is_told_from_those_that_follow(launch, fault, kind, whose):
    failure = launch(f"ddp.py {fault}").wait()["failure"]
    assert (failure["rank"], failure["kind"], failure["whose"]) == (1, kind, whose)
