"""Against a stand-in for nvidia-smi."""

import os

import pytest

from rankwatch.backends.agent.gpus import add_processes, parse_gpus
from rankwatch.backends.protocol.gpus import GpuSurvey
from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import fleet_for
from rankwatch.execution.launch import gpu_choice, gpus
from rankwatch.execution.launch.environment import process_variables
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import load_profile
from rankwatch.store.attempt import Place
from rankwatch.store.run import find_run
from rankwatch.typed_json import from_json
from tests.execution.launch.helpers import REPORT, events, reports, status_once, workers
from tests.lab import until
from tests.lab.gpus import install_nvidia_smi


def _table(*used_mib):
    return "".join(f"{i}, GPU-{i}f, {10 * i}, {used}, 40960, 40, A100\n" for i, used in enumerate(used_mib))


def _survey(*used_mib, visible=None, processes=""):
    found = parse_gpus(_table(*used_mib))
    add_processes(found, processes)
    return from_json({"gpus": found or None, "problem": "nvidia-smi hangs", "visible": visible}, GpuSurvey)


@pytest.mark.parametrize(
    ("spec", "survey", "chosen"),
    [
        ("all", _survey(3, 9000, 3), "0,1,2"),
        ("free", _survey(3, 9000, 3, 3, processes="GPU-3f, 1, 2"), "0,2"),
        ("2,0-1", _survey(3, 3, 3), "2,0,1"),
        ("all", _survey(3, 3, 3, 3, visible="3,1"), "3,1"),
        ("0", _survey(3, 3, 3, 3, visible="2,3"), "2"),
        ("free", _survey(3, 9000, 3, visible="GPU-1,GPU-2f"), "GPU-2f"),
        ("all", _survey(visible="MIG-a,MIG-b"), "MIG-a,MIG-b"),
        ("0-1", _survey(), "0,1"),
    ],
)
def test_choosing(spec, survey, chosen):
    assert ",".join(device.name for device in gpu_choice.choose(spec, survey)) == chosen


@pytest.mark.parametrize(
    ("spec", "survey", "said"),
    [
        ("0-2", _survey(3, 3), "it has 2 GPUs"),
        ("2", _survey(3, 3, 3, 3, visible="2,3"), "CUDA_VISIBLE_DEVICES is '2,3'"),
        ("all", _survey(3, visible="NoDevFiles"), "it has 0 GPUs"),
        ("free", _survey(9000), "0 free GPUs"),
        ("free", _survey(visible="0"), "nvidia-smi hangs"),
        ("3-1", _survey(), "low to high"),
        ("0,0", _survey(), "once"),
    ],
)
def test_what_cannot_be_had(spec, survey, said):
    with pytest.raises(RankwatchError, match=said):
        gpu_choice.choose(spec, survey)


def test_a_restart_keeps_the_jobs_size():
    assert [device.name for device in gpu_choice.choose("free", _survey(9000, 3, 3, 3), 2)] == ["1", "2"]
    with pytest.raises(RankwatchError, match="1 free GPU, and the job needs 2"):
        gpu_choice.choose("free", _survey(9000, 3), 2)


@pytest.mark.parametrize(
    ("profile", "per_host", "seen"),
    [("torch", None, ["4,5,6,7"] * 4), ("mxnet", None, ["4", "5", "6", "7"]), ("mxnet", 2, ["4,5", "6,7"])],
)
def test_what_each_worker_sees(profile, per_host, seen):
    job, table = Job(["x"], [Host("a")], gpus="4-7", per_host=per_host), load_profile(profile).launch
    plan = make_plan(job, table, job.hosts)
    variables = [process_variables(job, table, plan, worker, Place("", ""), "") for worker in plan.workers]
    assert [each["CUDA_VISIBLE_DEVICES"] for each in variables] == seen


@pytest.fixture
def with_gpus(cluster):
    def make(*used_mib, processes="", **options):
        lab, rankwatch = cluster(**options)
        install_nvidia_smi(lab.bin, _table(*used_mib), processes)
        return lab, rankwatch

    return make


def test_one_worker_for_each_free_gpu_of_the_allocation(with_gpus):
    _, rankwatch = with_gpus(3, 3, 9000, 3, variables={"CUDA_VISIBLE_DEVICES": "1,2,3"})
    done = rankwatch("run", "-H", "n1,n2", "--gpus", "free", "--", *REPORT)
    seen = [(each["env"]["CUDA_VISIBLE_DEVICES"], each["env"]["LOCAL_RANK"]) for each in reports()]
    assert seen == [("1,3", "0"), ("1,3", "1")] * 2
    assert "GPU" not in done.stderr.partition("has started")[2]


@pytest.mark.slow
def test_ssh_into_an_allocation_is_warned_of(with_gpus):
    _, rankwatch = with_gpus(3)
    done = rankwatch("run", "--gpus", "all", "--", "true", env={"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n1"})
    assert "n1: SSH is not told which GPUs" in done.stderr


def test_too_few_gpus_start_nothing_and_the_run_says_why(with_gpus):
    _, rankwatch = with_gpus(3, 3)
    run = rankwatch.json("run", "-H", "n1", "--gpus", "0-3", "--", "true", check=False)
    assert run["state"] == "failed"
    assert "n1: --gpus 0-3: it has 2 GPUs" in run["reason"]


@pytest.mark.slow
def test_warnings_at_launch_and_each_ranks_readings(with_gpus):
    lab, rankwatch = with_gpus(9216, 3, 3, 3, processes=f"GPU-0f, {os.getpid()}, 9000")
    said = rankwatch("run", "-H", "n1,n2", "-d", "--", "sleep", "600").stderr
    assert "n[1-2]: GPU 0 is already in use (9.0G, " in said
    assert "n[1-2]: 1 worker for 3 GPUs" in said
    pid = find_run("last").attempt().started().pids["worker-1"]
    install_nvidia_smi(lab.bin, _table(3, 3, 3, 3), f"GPU-1f, {pid}, 100\nGPU-3f, {pid}, 924\n")
    run = status_once(rankwatch, lambda run: workers(run)[1]["gpu_mem"])
    assert [(each["gpu_pct"], each["gpu_mem"]) for each in workers(run)] == [(None, None), (30, 1 << 30)]


@pytest.mark.slow
def test_a_hung_nvidia_smi_holds_up_neither_the_launch_nor_the_logs(with_gpus):
    lab, rankwatch = with_gpus(3)
    os.mkfifo(lab.bin / "nvidia-smi.hang")
    rankwatch("run", "-H", "n1", "--", *REPORT)
    assert len(reports()) == 1
    assert len((lab.bin / "nvidia-smi.calls").read_text().splitlines()) == 1


@pytest.mark.slow
async def test_a_restart_waits_for_the_memory_but_not_for_ever(with_gpus, monkeypatch):
    lab, rankwatch = with_gpus(500, 3)
    rankwatch("run", "-H", "n1", "--", "true")
    install_nvidia_smi(lab.bin, _table(500 + 2048, 9000), f"GPU-1f, {os.getpid()}, 8990")
    restarting = rankwatch.start("restart", "last")
    assert any("waiting for GPU memory to be freed: 2.0G on n1" in line for line in restarting.stderr)
    assert len(find_run("last").attempts()) == 1

    monkeypatch.setattr(gpus, "FREED_WITHIN_S", 0)
    run = find_run("last")
    async with fleet_for(run.job) as fleet:
        search = gpus.GpuSearch(run, fleet, run.job.hosts, print)
        await search.on_host(0)
    assert search.warnings == [("n1", "2.0G of GPU memory was not freed in 0 s.")]

    install_nvidia_smi(lab.bin, _table(510, 9000), f"GPU-1f, {os.getpid()}, 8990")
    assert restarting.wait(60) == 0
    assert "not freed" not in str(find_run("last").attempt(2).launch_warnings)


@pytest.mark.slow
def test_a_kill_ends_an_automatic_restart_that_waits_for_memory(with_gpus):
    lab, rankwatch = with_gpus(3)
    (lab.home / "held").write_text(_table(9000))
    script = f"cp held {lab.bin}/nvidia-smi.gpus; echo >> attempts; exit 1"
    rankwatch("run", "-H", "n1", "-d", "--gpus", "all", "--restarts", "1", "--", "sh", "-c", script)
    until(lambda: events("gpus"))
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert (lab.home / "attempts").read_text() == "\n"
