"""Docker cannot be had here. The stand-in's daemon is a child of the test, so its containers are outside the job."""

import subprocess
import sys

import psutil
import pytest

from tests.lab import processes, until

DOCKER = """\
import os, pathlib, signal, subprocess, sys, time
folder, (command, *words) = pathlib.Path(__file__).parent, sys.argv[1:]
if command == "daemon":
    children = {}
    while True:
        for request in folder.glob("*.request"):
            ignores = "trap '' TERM; " if request.stem.startswith("stubborn") else ""
            script = f"{ignores}echo $$ > {request.stem}.pid; exec sleep 600"
            children[request.stem] = subprocess.Popen(["sh", "-c", script], cwd=folder)
            request.unlink()
        for name, child in children.items():
            if child.poll() is not None:
                (folder / f"{name}.pid").unlink(missing_ok=True)
        time.sleep(0.02)
elif command == "ps":
    if (folder / "down").exists():
        sys.exit("Cannot connect to the daemon")
    print(*(path.stem for path in folder.glob("*.pid")), sep="\\n")
else:
    pid = folder / f"{words[-1]}.pid"
    signal.signal(signal.SIGTERM, lambda *_: os.kill(int(pid.read_text()), signal.SIGTERM))
    pid.with_suffix(".request").touch()
    while not pid.exists():
        time.sleep(0.02)
    while pid.exists() and "-d" not in words:
        time.sleep(0.02)
"""


@pytest.fixture
def docker(tmp_path):
    """The client. A container is named after its image, and ignores TERM if that begins with `stubborn`."""
    path = tmp_path / "docker"
    path.write_text(f"#!{sys.executable}\n{DOCKER}")
    path.chmod(0o755)
    daemon = subprocess.Popen([path, "daemon"])
    yield path
    processes.end_child(daemon)


def container(docker, name):
    path = docker.with_name(f"{name}.pid")
    return psutil.Process(int(until(lambda: path.exists() and path.read_text())))


def launch(rankwatch, *command, options=()):
    return rankwatch.json("run", "--detach", "-H", "n1", *options, "--", *command)["id"]


def test_a_container_that_ends_with_its_client_is_confirmed_beside_anothers(rankwatch, docker):
    subprocess.run([docker, "run", "-d", "neighbour"], check=True)
    run = launch(rankwatch, docker, "run", "--name", "job", "job")
    job = container(docker, "job")
    assert "All its processes are gone" in rankwatch("kill", run).stderr
    assert (job.is_running(), container(docker, "neighbour").is_running()) == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["direct", "script", "detached", "dead client", "timeout"])
def test_a_kill_is_not_confirmed_while_the_container_runs(rankwatch, docker, kind):
    command = [docker, "run", *(["-d"] if kind == "detached" else []), "stubborn"]
    if kind in ("script", "timeout"):
        command = ["sh", "-c", '"$@"; true', "sh", *command]
    run = launch(rankwatch, *command, options=["--grace", 0.2, *(["--timeout", 3] if kind == "timeout" else [])])
    job = container(docker, "stubborn")
    if kind == "dead client":
        rankwatch("kill", run, "--signal", "KILL")
    if kind == "timeout":
        until(lambda: not rankwatch.job_processes())
    for _ in range(2):
        done = rankwatch("kill", run, check=False)
        assert (done.returncode, "may be the job's container: stubborn" in done.stderr) == (1, True)
    assert "not restarted" in rankwatch("restart", run, check=False).stderr
    job.kill()
    docker.with_name("down").touch()
    assert "`docker ps` fails" in rankwatch("kill", run, check=False).stderr
    docker.with_name("down").unlink()
    assert "All its processes are gone" in rankwatch("kill", run).stderr


def test_ending_a_stale_client_is_not_confirmed_while_its_container_runs(rankwatch, docker):
    client = subprocess.Popen([docker, "run", "stubborn"])
    try:
        container(docker, "stubborn")
        flags = ["--match", f"{docker} run", "--kill", "--yes", "--grace", 0.2]
        done = rankwatch("stale", "-H", "n1", *flags, check=False)
        assert (done.returncode, "may be the job's container: stubborn" in done.stderr) == (1, True)
    finally:
        processes.end_child(client)
