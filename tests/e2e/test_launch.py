import json
import socket

import pytest

from tests.lab import Lab, Rankwatch, python36, until
from tests.lab.jobs import Job, program


def test_arguments_variables_and_ranks_arrive_unchanged(rankwatch, tmp_path):
    words = ["a b", "$(touch run)", "`id`;", "'\"", "*", "", "--json", "é\n"]
    source = """
        import json
        names = ["RANK", "LOCAL_RANK", "WORLD_SIZE", "RANKWATCH_ATTEMPT", "RANKWATCH_RUN", "ODD", "OURS"]
        print(json.dumps([sys.argv[1:], os.getcwd(), *map(os.environ.get, names)]))
    """
    options = ["-H", "n2,localhost", "--per_host", 2, "--env", "ODD=$x 'y'", "--env", "OURS"]
    run = rankwatch.json("run", *options, *program(source), *words, env={"OURS": "mine"})
    assert run["state"] == "succeeded"
    assert [(p["rank"], p["host"], p["exit_code"]) for p in run["processes"]] == [
        (0, "n2", 0),
        (1, "n2", 0),
        (2, "localhost", 0),
        (3, "localhost", 0),
    ]
    printed = [json.loads(log["text"]) for log in rankwatch.json("logs", "last")["logs"]]
    assert printed == [
        [words, str(tmp_path), str(rank), str(rank % 2), "4", "1", run["id"], "$x 'y'", "mine"] for rank in range(4)
    ]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("unreachable", "unreachable"),
        ("refused", "login refused"),
        ("stranger", "unknown host key"),
        ("changed", "changed host key"),
    ],
)
def test_one_bad_host_starts_nothing(rankwatch, tmp_path, host, cause):
    done = rankwatch("run", "-H", f"n1,{host}", "--json", "--", "touch", "started", check=False)
    assert done.returncode == 1
    assert f"{host}: {cause}" in done.stderr
    assert json.loads(done.stdout)["state"] == "failed"
    assert not (tmp_path / "started").exists()
    assert not rankwatch.job_processes()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--cwd", "/no/such", "--", "true"], "n1: no such folder: /no/such"),
        (["--", "trane"], "n1: no such program"),
        (["--", "train.py"], "n1: train.py is not on the PATH. Name its interpreter"),
    ],
)
def test_a_missing_folder_or_program_is_named(rankwatch, tmp_path, words, cause):
    (tmp_path / "train.py").touch()
    done = rankwatch("run", "-H", "n1", *words, check=False)
    assert (done.returncode, cause in done.stderr) == (1, True)
    assert rankwatch.json("status", "last")["state"] == "failed"
    assert rankwatch.json("rm", "last")["removed"]


def test_a_host_with_no_python_is_named(home, tmp_path):
    with Lab(tmp_path / "lab", python=None, hosts=1) as lab:
        done = Rankwatch(home, lab.env, tmp_path)("run", "-H", "n1", "--", "true", check=False)
    assert "n1: no python3" in done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--hostfile", "none.txt", "--", "touch", "started"], "none.txt"),
        (["--per-host", "0", "--", "touch", "started"], "--per-host"),
        (["--profile", "mxnett", "--", "touch", "started"], "Did you mean mxnet?"),
        (["touch", "started"], "Put -- before the command"),
        ([], "no command"),
    ],
)
def test_unusable_input_runs_nothing(rankwatch, tmp_path, words, said):
    done = rankwatch("run", *words, check=False)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert not (tmp_path / "started").exists()
    assert not list(rankwatch.home.glob("runs/*"))


def test_a_job_file_as_windows_saves_it_under_flags(rankwatch, tmp_path):
    text = (
        'name = "filed"\nhosts = ["n1", "n2"]\nper-host = 3\ncommand = "python3 -V"\nprofile = "torch"\n[env]\nA = 1\n'
    )
    (tmp_path / "job.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    plan = rankwatch.json("run", "job.toml", "--per-host", 1, "--env", "HOME", "--dry-run")
    assert [(p["host"], p["command"], p["env"]["A"], p["env"]["HOME"]) for p in plan["processes"]] == [
        (host, ["python3", "-V"], "1", "<not shown>") for host in ("n1", "n2")
    ]
    assert rankwatch.json("ls") == {"runs": []}


def test_jobs_that_start_at_once_get_ports_of_their_own(rankwatch):
    command = ["run", "-H", "n1", "--profile", "torch", "--json", *program("print(os.environ['MASTER_PORT'])")]
    ids = [json.loads(process.communicate()[0])["id"] for process in [rankwatch.start(*command) for _ in range(3)]]
    assert len({int(rankwatch("logs", run_id, "--rank", 0).stdout) for run_id in ids}) == 3


def test_a_pinned_port_in_use_fails_before_any_rank_starts(rankwatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = rankwatch("run", "-H", "n1,n2", "--profile", "torch", "--port", port, "--", "touch", "x", check=False)
    assert (done.returncode, str(port) in done.stderr) == (1, True)
    assert not (tmp_path / "x").exists()


def test_a_server_that_outlasts_its_workers_is_cleaned_up(rankwatch):
    source = "time.sleep(0 if os.environ['DMLC_ROLE'] == 'worker' else 600)"
    run = rankwatch.json("run", "-H", "n1,n2", "--profile", "mxnet", *program(source))
    assert run["state"] == "succeeded"
    assert [p["role"] for p in run["processes"]] == ["worker", "worker", "server", "server", "scheduler"]
    assert not rankwatch.job_processes()


def test_a_line_that_is_never_flushed_shows_while_the_job_runs(rankwatch):
    job = Job(rankwatch, "print('step 1 loss=0.5'); await_file('stop')")
    assert job.until_training(1)["loss"] == 0.5


def test_runs_are_found_by_name_prefix_and_last_and_removed_everywhere(rankwatch, lab, tmp_path):
    job = Job(rankwatch, "open('output', 'w'); await_file('stop')", "--name", "resnet")
    assert {rankwatch.json("status", word)["id"] for word in ("resnet", job.id[:4], "last")} == {job.id}
    assert "Did you mean resnet?" in rankwatch("status", "resnett", check=False).stderr
    assert "rankwatch kill" in rankwatch("rm", job.id, check=False).stderr
    waited = rankwatch("wait", job.id, "--timeout", 0.2, check=False)
    assert (waited.returncode, f"but the run has not failed. Run {job.id} goes on" in waited.stderr) == (1, True)
    job.touch("stop")
    rankwatch("wait", job.id)
    assert [run["state"] for run in rankwatch.json("ls")["runs"]] == ["succeeded"]
    assert list(lab.home.rglob(job.id))
    rankwatch("rm", job.id)
    until(lambda: not rankwatch.supervisors())
    assert not list(lab.home.rglob(job.id)) and not list(rankwatch.home.glob("runs/*"))
    assert (tmp_path / "output").exists()


@pytest.mark.skipif(not python36(), reason="there is no Python 3.6 here; set PYTHON36")
def test_nodes_with_python_36_and_no_root_launch_give_stacks_and_kill(home, tmp_path):
    with Lab(tmp_path / "lab", python=python36(), hosts=2, unprivileged=True) as lab:
        rankwatch = Rankwatch(home, lab.env, tmp_path)
        try:
            source = "def load(): print(sys.version_info[:2], 'step 9 loss=1'); time.sleep(600)\nload()"
            job = Job(rankwatch, source, "--cwd", lab.home, "--profile", "torch")
            job.until(lambda status: all(process["step"] for process in status["processes"]))
            assert job.log(1).startswith(b"(3, 6)")
            assert [group["where"] for group in rankwatch.json("why", job.id)["groups"]] == ["load"]
            assert rankwatch.json("kill", job.id)["state"] == "killed"
            assert not rankwatch.job_processes()
            rankwatch("rm", job.id)
        finally:
            rankwatch.close()
