"""Runs that a login host keeps, seen from laptops that cannot reach the nodes."""

import time

import pytest

import rankwatch as api
from rankwatch.snapshots.ownership import SLACK_S
from tests.e2e.test_slow import STEPPING
from tests.lab import Terminal, processes, until
from tests.lab.jobs import PRELUDE, Job, program
from tests.snapshots.helpers import train

CRASHES_ONCE = "train('crash' if ATTEMPT == 1 else 'stop'); sys.exit(ATTEMPT == 1)"


@pytest.mark.slow
def test_a_run_is_restarted_with_no_laptop_and_seen_from_another(laptops, keeper, tmp_path):
    one, two = laptops
    watching = one.start("run", "-H", "n2,n3", "--restarts", 1, "--name", "job", *program(CRASHES_ONCE))
    until(lambda: "running" in watching.stderr.readline())
    watching.kill()
    until(lambda: not processes.carrying([("RANKWATCH_HOME", str(one.home))]))
    (tmp_path / "crash").touch()
    until(lambda: list(keeper.home.glob("runs/*/attempts/2/started.json")))
    [listed] = two.json("ls")["runs"]
    assert (listed["name"], listed["supervisor"]["pid"]) == ("job", keeper.supervisors()[0].pid)
    assert two.json("why", "job")["groups"]
    killed = two("kill", "job")
    assert ("All its processes are gone" in killed.stderr, keeper.job_processes()) == (True, [])
    for words in (["logs", "job", "--attempt", 1, "--rank", 1], ["metrics", "job", "--csv"]):
        assert one(*words).stdout == keeper(*words).stdout != ""
    assert "watch " + listed["id"] + " --via n1" in two("restart", "job").stderr
    (tmp_path / "stop").touch()
    assert (one.json("wait", "job")["attempt"], one.json("ls", "--via", "localhost")["runs"]) == (3, [])
    one("rm", "job")
    assert keeper.json("ls")["runs"] == two.json("ls")["runs"] == []


def test_the_job_file_its_profile_and_the_synced_folder_are_the_laptops(laptops, keeper, tmp_path):
    laptop, code = laptops[0], tmp_path / "code"
    code.mkdir()
    (code / "data").write_bytes(bytes(range(256)) * 5000)
    (code / "train.py").write_text(PRELUDE + "print('cost', os.path.getsize('data'), os.environ['KEY'])")
    (tmp_path / "mine.toml").write_text("[launch]\n[[log]]\npattern = 'cost (?P<loss>\\d+)'\n")
    (tmp_path / "job.toml").write_text(
        'command = "python3 train.py"\nsync = "code"\nprofile = "mine.toml"\nhosts = "n2"'
    )
    assert laptop.json("run", "job.toml", "--env", "KEY", env={"KEY": "ours"})["loss"] == 1_280_000
    for path in (*code.iterdir(), tmp_path / "mine.toml"):
        path.unlink()
    laptop("restart", "last")
    assert laptop.json("wait", "last")["loss"] == 1_280_000
    assert laptop("logs", "last", "--rank", 0).stdout == "cost 1280000 ours\n"


@pytest.mark.slow
def test_snapshots_are_picked_there_and_fetched_here(laptops, keeper, tmp_path):
    train(laptops[0], "0.9 0.2 0.5 0.7", hosts="n2")
    laptops[0]("snapshots", "last", "--pick", 30)
    assert keeper.json("snapshots", "last")["picked"] == str(tmp_path / "ck/m_30.pt")
    laptops[1]("snapshots", "last", "--fetch", "fetched")
    assert (tmp_path / "fetched/m_30.pt").read_bytes() == (tmp_path / "ck/m_30.pt").read_bytes()
    laptops[1]("snapshots", "last", "--prune", 1, "--yes")
    assert sorted(path.name for path in tmp_path.glob("ck/*.pt")) == ["m_20.pt", "m_30.pt", "m_40.pt"]


@pytest.mark.slow
def test_a_new_laptop_is_told_that_a_later_run_wrote_the_snapshots_and_deletes_none(laptops, keeper, tmp_path):
    first = train(keeper, "0.9 0.2 0.5 0.7", hosts="n2")
    until(lambda: time.time() > first["ended"] + 2 * SLACK_S)
    train(keeper, "0.2 0.9 0.9 0.9", hosts="n2")
    told = laptops[0].json("snapshots", first["id"], "--prune", 0, "--yes")
    assert ({one["doubt"] for one in told["snapshots"]}, told["best"], told["deleted"]) == ({"rewritten"}, None, [])
    assert len(list(tmp_path.glob("ck/*.pt"))) == 4


@pytest.mark.slow
def test_the_snapshots_of_a_live_run_on_the_login_host_itself(laptops, keeper, tmp_path):
    train(laptops[0], "0.9 0.2 0.5 0.7 hang", "--detach", hosts="localhost")
    until(lambda: [one["state"] for one in laptops[1].json("snapshots", "last")["snapshots"]] == ["ok"] * 4)
    laptops[1]("snapshots", "last", "--fetch", "fetched")
    assert (tmp_path / "fetched/m_20.pt").read_bytes() == (tmp_path / "ck/m_20.pt").read_bytes()
    deleted = laptops[1].json("snapshots", "last", "--prune", 1, "--yes")["deleted"]
    assert deleted == [str(tmp_path / f"ck/m_{step}.pt") for step in (10, 30)]
    assert [one["step"] for one in keeper.json("snapshots", "last")["snapshots"]] == [20, 40]


@pytest.mark.slow
def test_the_app_takes_up_a_dropped_connection(laptops, login, keeper):
    job = Job(laptops[0], "train()", hosts="n2")
    with login.cuttable("c1") as net, Terminal(laptops[1], "--via", "c1") as app:
        app.sees(job.id)
        app.answer_s("\r", r"(?s)step \d+ loss=0\.")
        net.cut("c1")
        app.sees("c1 cannot be reached")
        step = job.status()["step"]
        net.restore("c1")
        app.answer_s("2", rf"step {step + 30} loss")
        app.answer_s("7", "Attempt 1 started")
        app.answer_s("k", "TERM comes first")
        app.answer_s("y", "are gone")
    assert not keeper.job_processes()


def test_a_host_that_the_login_host_cannot_reach_fails_the_launch(laptops):
    failed = laptops[0]("run", "-H", "refused", "--", "true", check=False)
    assert (failed.returncode, "n1 must reach the hosts by itself" in failed.stderr) == (1, True)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "it has no rankwatch"),
        ("echo \"rankwatch: There is no command 'serve'.\" >&2; exit 2", "its rankwatch is older"),
        (r"printf '\n\0rankwatch serves 0.1.5\n'; cat", "it has rankwatch 0.1.5"),
    ],
)
def test_a_missing_or_older_rankwatch_is_named_with_the_remedy(laptops, login, script, said):
    path = login.home / ".local/bin/rankwatch"
    path.write_text(f"#!/bin/sh\n{script}\n") if script else path.unlink()
    failed = laptops[0]("run", "--", "true", check=False)
    assert (failed.returncode, said in failed.stderr, "pip install" in failed.stderr) == (1, True, True)
    assert not list(laptops[0].home.glob("via/*/*"))


def test_python_and_the_configuration_file(laptops, login, keeper, home, tmp_path):
    with api.Client(ssh_config=login.ssh_config, via="n1") as client:
        run = client.launch(["echo", "step 1 loss=2"], hosts="n2", cwd=tmp_path)
        assert (run.wait().loss, run.metrics()[0].points[0].value, client.runs()[0].id) == (2, 2, run.id)
    laptops[0].home.mkdir()
    (laptops[0].home / "config.toml").write_bytes(b'\xef\xbb\xbfVia = "n1"\r\n')
    assert laptops[0].json("status", "last", env={"RANKWATCH_VIA": ""})["id"] == run.id


@pytest.mark.slow
def test_a_script_on_the_laptop_queues_a_run_on_the_login_hosts_slurm(slurm, login, keeper, tmp_path):
    program = login.home / ".local/bin/rankwatch"
    program.write_text(program.read_text().replace("echo welcome", f"export SLURM_CONF={slurm.env['SLURM_CONF']}"))
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("import os; print(os.environ['SLURMD_NODENAME'])")
    with api.Client(ssh_config=login.ssh_config, via="n1") as client:
        run = client.launch("python3 train.py", slurm="--nodes=2 --hold", sync=tmp_path / "code")
        status = next(status for status in run.updates() if "JobHeld" in status.reason)
        assert status.state == "queued"
        slurm.run("scontrol", "release", status.slurm_job)
        assert run.wait(120).state == "succeeded"
        assert [log.text for log in run.logs()] == ["s1\n", "s2\n"]


@pytest.mark.slow
def test_ranks_are_sampled_and_traced_from_a_laptop(laptops):
    laptop = laptops[0]
    job = Job(laptop, STEPPING, hosts="n2,n3")
    job.until_training()
    assert [rank["host"] for rank in laptop.json("slow", job.id, "--seconds", 1)["ranks"]] == ["n2", "n3"]
    until(lambda: not laptop("trace", job.id, "--start", check=False).returncode)
    assert "No batch has been traced so far" in laptop("trace", job.id, check=False).stderr
