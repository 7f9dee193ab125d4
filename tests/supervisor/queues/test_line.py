"""`--wait` and the claims on the nodes, over SSH, with a stand-in for nvidia-smi."""

import contextlib
import json

import pytest

from rankwatch.backends.agent import claims as node_claims
from rankwatch.backends.protocol.claims import Claim
from rankwatch.backends.protocol.gpus import Gpu, GpuSurvey
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.launch.claims import turn
from rankwatch.job.options import make_job, merge, read_options
from rankwatch.store.run import find_run
from rankwatch.store.status import last_known
from tests.lab import Lab, Rankwatch, until
from tests.lab.gpus import install_nvidia_smi

_HOLDS = ("--", "sh", "-c", 'until [ -e "$0" ]; do sleep 0.1; done; rm "$0"; [ ! -e crash ]')


def _survey(*used_gb):
    return GpuSurvey(
        tuple(Gpu(at, f"GPU-{at}", "A", 0, used << 30, None, 0, ()) for at, used in enumerate(used_gb)), None
    )


def _other(gpus, since=1, is_waiting=False):
    return Claim("other", 1, gpus and tuple(f"GPU-{number}" for number in gpus), since, is_waiting, "ann")


@pytest.mark.parametrize(
    ("spec", "count", "used", "others", "gpus", "obstacle"),
    [
        (None, None, (0, 0), [], None, ""),
        (None, None, (0, 9), [], None, "GPU 1 is in use"),
        (None, None, (), [_other(())], None, "run other of ann has not ended"),
        ("0", None, (0, 9), [_other([1]), _other(())], "0", ""),
        ("all", None, (0, 0), [_other([1])], "01", "GPU 1 is held by run other of ann"),
        ("0", None, (0, 0), [_other(None)], "0", "GPU 0 is held by run other of ann"),
        ("0", None, (0, 0), [_other([0, 1], is_waiting=True)], "0", "run other of ann is ahead in the line"),
        ("0", None, (0, 0), [_other([0, 1], since=9, is_waiting=True)], "0", ""),
        ("free", None, (9, 0, 0, 0), [_other([2])], "13", ""),
        ("free", 1, (9, 0, 0, 0), [], "1", ""),
        ("free", 3, (9, 0, 0, 0), [_other([2])], None, "2 of 4 GPUs free, and it needs 3"),
        ("free", 1, (0, 0), [_other(None, is_waiting=True)], None, "run other of ann is ahead in the line"),
    ],
)
def test_whose_turn_it_is(spec, count, used, others, gpus, obstacle):
    found = turn(spec, count, _survey(*used), others, Claim("mine", 1, None, 5, True))
    assert found == (gpus and tuple(f"GPU-{number}" for number in gpus), obstacle)


@pytest.mark.parametrize(("spec", "count"), [("0-2", None), ("free", 3)])
def test_nobody_waits_for_what_the_host_does_not_have(spec, count):
    with pytest.raises(RankwatchError, match="it has 2"):
        turn(spec, count, _survey(0, 0), [], Claim("mine", 1, None, 5, True))


def test_a_claim_is_refused_when_another_came_first_and_strange_files_do_not_count(tmp_path):
    first, second = ({"run": run, "attempt": 1, "is_waiting": False} for run in ("first", "second"))
    assert node_claims.take(first, 0, unless_beside=[])
    for name, text in {"a": "", "b": "[]", "c": '{"claim": 1}'}.items():
        (tmp_path / "claims" / name).write_text(text)
    assert not node_claims.take(second, 0, unless_beside=[])
    node_claims.release("first", 0, attempt=0)
    assert [claim["run"] for claim in node_claims.look()] == ["first"]
    node_claims.release("first", 0, attempt=1)
    assert node_claims.take(second, 0, unless_beside=[])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"slurm": "job.sh"}, "no script"),
        ({"slurm": "-N2 --array=1-4"}, "leave out --array"),
        ({"slurm": "--signal USR1@90"}, "--signal=B:USR1@90"),
        ({"slurm": "-N2", "hosts": "a"}, "Leave out -H"),
        ({"slurm": "-N2", "wait": True}, "Leave out --wait"),
    ],
)
def test_what_cannot_go_with_slurm(options, said):
    with pytest.raises(InputError, match=said):
        make_job(read_options(options | {"command": "true"}))


def test_a_flag_chooses_between_slurm_and_the_hosts_of_a_job_file():
    on_slurm, on_hosts = read_options({"slurm": "-N 3", "command": "true"}), read_options({"hosts": "a", "wait": True})
    assert len(make_job(merge(on_hosts, on_slurm)).hosts) == 3
    assert make_job(merge(on_slurm, on_hosts)).slurm is None


@pytest.fixture
def users(home, tmp_path):
    """Two stores, as of two users, and hosts with two idle GPUs each."""
    with Lab(tmp_path / "lab", hosts=2) as lab, contextlib.ExitStack() as stack:
        install_nvidia_smi(lab.bin, "0, GPU-aa, 0, 3, 40960, 33, A100\n1, GPU-bb, 0, 3, 40960, 33, A100\n")
        yield [
            stack.enter_context(contextlib.closing(Rankwatch(store, lab.env, tmp_path)))
            for store in (home, tmp_path / "other")
        ]


def _once(name, state, words=""):
    def is_so():
        status = last_known(find_run(name))
        return status.state == state and words in status.reason and status

    return until(is_so)


def test_of_two_launches_at_once_only_one_gets_the_free_gpus(users):
    launches = [user.start("run", "-d", "--json", "-H", "n1", "--gpus", "free", *_HOLDS, "go") for user in users]
    runs = sorted((json.loads(launch.communicate()[0]) for launch in launches), key=lambda run: run["state"])
    assert [run["state"] for run in runs] == ["failed", "running"]
    assert "it has 0 free GPUs" in runs[0]["reason"]
    said = users[0]("run", "-H", "n1", "--gpus", "1", "--", "true").stderr
    assert f"n1: GPU 1 is also held by run {runs[1]['id']}" in said


@pytest.mark.slow
def test_runs_take_their_turns_in_order_and_none_slips_in_during_a_restart(users, tmp_path):
    me, other = users
    holder = other.json("run", "-d", "-H", "n2", "--gpus", "1", "--restarts", "1", *_HOLDS, "holder")["id"]
    (tmp_path / "code").mkdir()
    (tmp_path / "code/version").write_text("as launched")
    wide = ("run", "-d", "--wait", "--name", "wide", "-H", "n1,n2", "--gpus", "all", "--sync", "code")
    assert me.json(*wide, "--", "cat", "version")["state"] == "queued"
    (tmp_path / "code/version").write_text("changed")
    me("run", "-d", "--wait", "--name", "narrow", "-H", "n1", "--gpus", "0", *_HOLDS, "narrow")
    me("run", "-d", "--wait", "--name", "dropped", "-H", "n1", "--", "true")
    _once("wide", "queued", f"Waiting for n2: GPU 1 is held by run {holder}")
    _once("narrow", "queued", "is ahead in the line")
    dropped = me.json("kill", "dropped")
    assert (dropped["state"], dropped["finished"]) == ("killed", True)

    (tmp_path / "crash").touch()
    (tmp_path / "holder").touch()
    until(lambda: list(other.home.glob("runs/*/attempts/2/started.json")))
    me.supervisors()[0].kill()
    assert not find_run("wide").attempts()
    (tmp_path / "holder").touch()
    _once("narrow", "running")
    assert (me.json("wait", "wide")["state"], me("logs", "wide", "--rank", 3).stdout.strip()) == (
        "succeeded",
        "as launched",
    )
    assert me.json("restart", "wide")["state"] == "queued"
    me("kill", "narrow")
    assert me.json("wait", "wide")["attempt"] == 2
