"""The Python interface, on real runs."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rankwatch as api
from tests.lab import until
from tests.lab.jobs import program
from tests.snapshots.helpers import train

MANUAL = Path(__file__).parents[2] / "docs/python.md"


def command(source):
    return program(source)[1:]


@pytest.fixture
def client(rankwatch, lab, home, tmp_path, monkeypatch):
    """Only its arguments lead it to the store and the lab. The fixture's mark lets that end whatever it starts."""
    monkeypatch.setenv("LAB_TEST_MARK", rankwatch.env["LAB_TEST_MARK"])
    monkeypatch.setenv("RANKWATCH_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.chdir(tmp_path)
    with api.Client(home=home, ssh_config=lab.ssh_config) as client:
        yield client
    assert not (tmp_path / "elsewhere").exists()


def test_a_run_from_its_launch_to_its_removal(client, rankwatch, tmp_path):
    run = client.launch(command("train()"), hosts=["n1", "n2"], name="mine", cwd=tmp_path)
    for status in run.updates():
        if (status.step or 0) >= 3:
            (tmp_path / "stop").touch()
    assert (status.state, status.finished, status.supervisor) == ("succeeded", True, None)
    assert run.wait(timeout=0).state == "succeeded"
    assert [log.text.splitlines()[0] for log in run.logs()] == ["step 1 loss=1.000000"] * 2
    loss = next(series for series in run.metrics() if (series.name, series.rank) == ("loss", 1))
    assert [(point.step, point.value) for point in loss.points[:2]] == [(1, 1), (2, 0.5)]
    assert [found.id for found in client.runs()] == [client.run("mine").id] == [run.id]
    for name in ("status", "why"):
        result = getattr(run, name)()
        assert all(hasattr(result, key) for key in rankwatch.json(name, "mine"))
        with pytest.raises(AttributeError, match="immutable"):
            result.state = "failed"
    run.remove()
    assert client.runs() == []


def test_a_wait_runs_out_and_a_kill_and_a_restart_follow(client, rankwatch):
    run = client.launch(command("train()"), hosts="n1")
    with pytest.raises(api.WaitTimeout, match="goes on") as waited:
        run.wait(timeout=0.2)
    assert waited.value.status.supervisor.pid == rankwatch.supervisors()[0].pid
    assert (run.kill().state, rankwatch.job_processes()) == ("killed", [])
    restarted = run.restart(origin="none")
    assert (restarted.attempt, restarted.resumes) == (2, False)
    client.close()
    assert rankwatch.json("status", run.id)["supervised"]
    with pytest.raises(api.Error, match="closed"):
        run.status()


def test_a_kill_that_is_not_confirmed_raises(client, lab):
    with lab.cuttable("c1") as net:
        run = client.launch(command("train()"), hosts="c1")
        net.cut("c1")
        with pytest.raises(api.NotConfirmed, match="left on c1") as refused:
            run.kill()
    assert (refused.value.status.state, len(refused.value.problems)) == ("unknown", 1)


def test_the_best_snapshot(client, rankwatch, tmp_path):
    train(rankwatch, "0.9 0.2 0.5", hosts="localhost")
    found = client.run("last").snapshots()
    assert (found.best.path, found.best.value) == (str(tmp_path / "ck/m_20.pt"), 0.2)
    assert all(hasattr(found, key) for key in rankwatch.json("snapshots", "last"))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda client: client.run("nothing"), "no run 'nothing'"),
        (lambda client: client.launch(["true"], restart=3), "Did you mean restarts?"),
        (lambda client: client.launch(["true"], per_host="many"), "cannot be 'many'"),
        (lambda client: client.launch([]), "command"),
        (lambda client: client.launch(["no-such-program"], hosts="n1"), "did not start"),
    ],
)
def test_every_error_is_one_kind(client, call, said):
    with pytest.raises(api.Error, match=re.escape(said)):
        call(client)


def test_it_works_inside_a_running_event_loop(client):
    async def cell():
        return client.launch(["true"]).wait().state

    assert asyncio.run(cell()) == "succeeded"


def test_the_manuals_example_runs_without_textual(rankwatch, tmp_path):
    (tmp_path / "train.py").write_text("open('m_1.pt', 'w'); print('step 1 loss=0.5')")
    example = re.search(r"(?s)```python\n(.*?)```", MANUAL.read_text())[1].replace("node[1-4]", "n[1-2]")
    source = f"{example}\nimport sys\nassert 'textual' not in sys.modules"
    done = subprocess.run(
        [sys.executable, "-c", source], cwd=tmp_path, env=rankwatch.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, "1 0.5" in done.stdout) == (0, "", True)
    until(lambda: not rankwatch.supervisors())
