import asyncio
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from rankwatch.execution.survey.check import check
from rankwatch.execution.survey.connections import Connections
from rankwatch.execution.survey.findings import compare
from rankwatch.execution.survey.rounds import Rounds
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from tests.backends.transports.helpers import Answers
from tests.lab import Lab, NamespaceLab, eventually, python36
from tests.lab.gpus import install_nvidia_smi


async def checked(monkeypatch, lab, names, transport="asyncssh", **options):
    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    job = Job([], list(map(Host, names)), **options)
    async with Connections(transport, timeout_s=60) as connections:
        found = await check(connections, job)
    return found, compare(found, job)


def make_environment(folder, version):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    package = next(folder.glob("lib/*/site-packages")) / "torch"
    package.mkdir()
    (package / "__init__.py").write_text("raise SystemExit('the check must import nothing')")
    (package / "version.py").write_text(f"__version__ = '{version}'\n")


def test_the_command(rankwatch, tmp_path):
    make_environment(tmp_path / "an env", "9.1")
    setup = f". {shlex.quote(str(tmp_path / 'an env'))}/bin/activate"
    assert rankwatch("hosts", "add", "lab", "n1,n2,unreachable")
    done = rankwatch.json("hosts", "check", "lab", "--setup", setup, check=False)
    assert [(host["name"], host["ok"]) for host in done["hosts"]] == [
        ("n1", True),
        ("n2", True),
        ("unreachable", False),
    ]
    assert [bool(host["error"]) for host in done["hosts"]] == [False, False, True]
    assert {"topic": "frameworks", "level": "good", "hosts": "n[1-2]", "text": "torch 9.1"} in done["findings"]
    failed = rankwatch("hosts", "check", "--cwd", "/no/such", "--python", "no python", check=False)
    assert failed.returncode == 1
    assert "no such folder: /no/such" in failed.stdout and "there is no no python on the PATH" in failed.stdout


def test_python_is_not_blamed_for_a_set_up_that_fails(rankwatch):
    done = rankwatch.json("hosts", "check", "-H", "n1", "--setup", "echo no such module; false", check=False)
    troubles = [(found["topic"], found["text"]) for found in done["findings"] if found["level"] == "bad"]
    assert troubles == [("setup", "--setup failed with exit status 1: no such module")]
    assert done["hosts"][0]["error"] == troubles[0][1]
    assert not any("--python" in advice for advice in done["advice"])


async def test_a_set_up_that_fails_or_hangs_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # The developer's own start-up files must not be cut short.
    async with Connections() as connections:

        async def problem(setup, seconds):
            arguments = {"folders": ["~"], "setup": setup, "names": ["python3"], "seconds": seconds}
            return (await connections.fleet.call(Host("localhost"), "interpreter.for_job", **arguments))["problem"]

        assert await problem("echo no such module; false", 60) == "--setup failed with exit status 1: no such module"
        hangs = "trap 'echo > ~/tidied' EXIT; sleep 600"
        for _ in range(20):  # On a busy machine the time may be up before the shell is, or before it has tidied.
            assert (await problem(hangs, 0.5)).startswith("--setup did not finish")
            if (tmp_path / "tidied").exists():
                break
        assert (tmp_path / "tidied").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shell", "file", "line"),
    [
        ("bash", ".bash_profile", "case $- in *i*) PATH={}:$PATH ;; esac"),
        ("dash", ".profile", "case $- in *i*) PATH={}:$PATH ;; esac"),
        ("zsh", ".zshrc", "PATH={}:$PATH"),
        ("tcsh", ".tcshrc", "if ($?prompt) set path = ({} $path)"),
        ("fish", ".config/fish/conf.d/env.fish", "status is-interactive; and set -gx PATH {} $PATH"),
    ],
)
async def test_a_python_that_only_interactive_shells_find(tmp_path, monkeypatch, shell, file, line):
    if not shutil.which(shell):
        pytest.skip(f"there is no {shell}")
    make_environment(tmp_path / "env", "9.1")
    with Lab(tmp_path / "lab", shell=shell, hosts=2, separate_homes=True) as lab:
        (path := lab.home_of("n2") / file).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as start_up:
            start_up.write(f"\n{line.format(tmp_path / 'env' / 'bin')}\n")
        _, report = await checked(monkeypatch, lab, ["n1", "n2"])
        [advice] = [words for words in report.advice if "(torch 9.1)" in words]
        assert advice.startswith("On n2, an interactive shell")
        setup = shlex.split(advice.partition("--setup ")[2])[0]
        found, _ = await checked(
            monkeypatch, lab, ["n1", "n2"], "ssh" if shutil.which("ssh") else "asyncssh", setup=setup
        )
        assert [each.python.frameworks for each in found] == [{"torch": "9.1"}] * 2


@pytest.mark.slow
async def test_python_36_with_gpus_and_not_as_root(tmp_path, monkeypatch):
    if not python36():
        pytest.skip("there is no Python 3.6")
    with Lab(tmp_path, python=python36(), unprivileged=True, hosts=1) as lab:
        install_nvidia_smi(lab.bin, processes="GPU-aa, 1, 100\n")
        (lab.bin / "nvidia-smi.calls").touch()
        (lab.bin / "nvidia-smi.calls").chmod(0o666)
        [found], _ = await checked(monkeypatch, lab, ["n1"], cwd="~")
    assert (found.python.version[:4], found.python.dumps, found.failure) == ("3.6.", True, None)
    assert found.vitals.gpus[0].processes[0].mine is (os.stat("/proc/1").st_uid == os.getuid() != 0)


@pytest.mark.slow
async def test_hosts_that_cannot_reach_each_other(tmp_path, monkeypatch):
    if reason := NamespaceLab.obstacle():
        pytest.skip(reason)
    with NamespaceLab(tmp_path, hosts=3) as lab:
        found, _ = await checked(monkeypatch, lab, ["n1", "n2", "n3"])
        assert [sum(each.reaches.values()) for each in found] == [2, 2, 2]
        block = f"ip route replace blackhole {lab.addresses['n3']}/32"
        subprocess.run(["ssh", "-F", lab.ssh_config, "n1", f"PATH=$PATH:/usr/sbin:/sbin; {block}"], check=True)
        _, report = await checked(monkeypatch, lab, ["n1", "n2", "n3"])
    remarks = {(each.hosts, each.text) for each in report.findings if each.topic == "network"}
    assert remarks == {("n1", "cannot reach n3"), ("n2", "can reach the others"), ("n3", "cannot reach n1")}


@pytest.mark.slow
async def test_a_host_that_was_slow_in_a_crowd_is_asked_again(lab, monkeypatch, tmp_path):
    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    slow_once = f"if mkdir {tmp_path}/first 2>/dev/null; then sleep 600; fi"
    arrived = []
    async with Connections() as connections:
        found = await check(
            connections, Job([], [Host(f"n{n}") for n in range(1, 10)], setup=slow_once), arrived.append
        )
    assert any(each.was_too_slow for each in arrived)
    assert [bool(each.python) for each in found] == [True] * 9


async def test_a_silent_host_delays_no_other(lab, monkeypatch):
    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    with lab.cuttable("c1") as net:
        net.freeze("c1")
        async with Connections(timeout_s=60) as connections:
            arrived = []
            checking = asyncio.create_task(check(connections, Job([], [Host("c1"), Host("n1")]), arrived.append))
            await eventually(lambda: arrived)
            checking.cancel()
            assert arrived[0].host.name == "n1" and arrived[0].python
        async with Connections(timeout_s=0.2) as connections:
            [silent] = await check(connections, Job([], [Host("c1")]))
            assert str(silent.failure) == "unreachable: no answer in 0.2 s. Is it up?"


@pytest.mark.slow
async def test_a_persons_time_does_not_count_and_a_refusal_is_not_asked_again(lab, monkeypatch):
    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    person = Answers(False, delay=5.5)
    async with Connections(prompter=person, timeout_s=5) as connections:
        rounds = Rounds(connections, [Host("stranger")], lambda host: asyncio.sleep(0), every_s=0)
        await rounds.run()
    assert (rounds.failures[Host("stranger")].cause, len(person.asked)) == ("unknown host key", 1)
