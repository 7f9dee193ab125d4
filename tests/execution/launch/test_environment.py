import os
import shutil
import subprocess
import sys

import psutil
import pytest

from rankwatch.errors import InputError
from rankwatch.job.env_file import read_env_file
from tests.execution.launch.helpers import REPORT, has_printed, logs, reports
from tests.lab import python36

_TOOLS = {name: shutil.which(name) for name in ("micromamba", "conda")}
_GUARD = "case $- in *i*) ;; *) return ;; esac\n"
_AWKWARD = ["", "a  b", "it's", '"', "$(touch made)", "`touch made`", "!!", "*", "\\", "~", "a\nb", "é;&|"]


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "tcsh", "fish"])
def test_every_login_shell_gives_the_same_arguments_and_variables(cluster, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    lab, rankwatch = cluster(shell=shell, hosts=1)
    value, setup = " ".join(_AWKWARD), 'export FROM_SETUP="$PLAIN"'
    options = ["--env", f"PLAIN={value}", "--env", "PRIVATE", "--setup", setup]
    rankwatch("run", "-H", "n1", *options, "--", *REPORT, *_AWKWARD, env={"PRIVATE": value})
    [report] = reports()
    assert (report["argv"], report["cwd"]) == (_AWKWARD, str(lab.home))
    assert [report["env"][name] for name in ("PLAIN", "PRIVATE", "FROM_SETUP", "RANK")] == [value, value, value, "0"]
    assert not (lab.home / "made").exists()


@pytest.mark.slow
def test_a_user_who_is_not_root_on_the_oldest_python(cluster, tmp_path):
    _, rankwatch = cluster(unprivileged=True, python=python36() or sys.executable)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(REPORT[-1] + "; import time; time.sleep(600)")
    rankwatch("run", "-H", "n1,n2", "-d", "--sync", tmp_path / "code", "--setup", "true", "--", "python3", "train.py")
    has_printed("uid")
    assert 0 not in [report["uid"] for report in reports()]
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert not rankwatch.job_processes()


def test_setup_gives_its_variables_limits_and_programs_and_python_replaces_the_commands(rankwatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/other").write_text('#!/bin/sh\necho "$1 $A $(ulimit -n)"')
    (tmp_path / "bin/other").chmod(0o755)
    setup = 'PATH="$PWD/bin:$PATH"; export A=1; ulimit -n 300; echo noise'
    rankwatch("run", "-H", "n1", "--setup", setup, "--python", "other", "--", "python", "train.py")
    assert logs() == ["train.py 1 300\n"]


def test_a_setup_that_fails_on_one_host_starts_no_rank(rankwatch, tmp_path):
    setup = "case $LAB_HOST in *.2) echo no such module; false ;; esac"
    done = rankwatch("run", "-H", "n1,n2", "--setup", setup, "--", "touch", "ran", check=False)
    assert done.returncode == 1
    assert "n2: --setup failed with exit status 1: no such module" in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_private_variables_reach_no_command_line_and_no_file_that_others_can_read(rankwatch, lab, home, tmp_path):
    secret = os.urandom(8).hex()
    (tmp_path / "variables").write_text(f"export FILED='{secret}'\n")
    options = ["-H", "n1,localhost", "--env", "PASSED", "--env-file", "variables", "--setup", "true"]
    command = ["--", "sh", "-c", 'echo "lengths ${#PASSED} ${#FILED}"; sleep 600']
    shown = [
        rankwatch("run", how, "--json", *options, *command, env={"PASSED": secret}) for how in ("--dry-run", "--detach")
    ]
    has_printed("lengths 16 16")
    assert not [p for p in psutil.process_iter(["cmdline"]) if secret in " ".join(p.info["cmdline"] or [])]
    shown += [rankwatch(*words, "--json") for words in (["status", "last"], ["kill", "last"], ["ls"])]
    assert not [done for done in shown if secret in done.stdout + done.stderr]
    stored = [path for top in (home, lab.home) for path in top.rglob("*") if path.is_file()]
    holders = [(path.name, path.stat().st_mode & 0o077) for path in stored if secret.encode() in path.read_bytes()]
    assert holders == [("run.json", 0)]


def test_env_files(tmp_path):
    path = tmp_path / "variables"
    path.write_bytes(b'\xef\xbb\xbf# note\r\nexport A=1 # one\r\n\r\nB = "x\\n\\"y" \r\nC=\'$HOME\n#\'\nD=\nE=a#b=c')
    assert read_env_file(path) == {"A": "1", "B": 'x\n"y', "C": "$HOME\n#", "D": "", "E": "a#b=c"}
    path.write_text('A=1\nTOKEN="secret\n')
    with pytest.raises(InputError, match="line 2") as raised:
        read_env_file(path)
    assert "secret" not in str(raised.value).replace(str(path), "")


def _furnish(prefix):
    """Gives an environment a program and an activation script, without downloading a package."""
    for folder in ("bin", "conda-meta", "etc/conda/activate.d"):
        (prefix / folder).mkdir(parents=True, exist_ok=True)
    (prefix / "etc/conda/activate.d/own.sh").write_text("export ACTIVATED=yes\n")
    (prefix / "bin/train").write_text('#!/bin/sh\necho "$CONDA_PREFIX $ACTIVATED"\n')
    (prefix / "bin/train").chmod(0o755)


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "shell"), [("micromamba", "bash"), ("micromamba", "tcsh"), ("conda", "bash")])
def test_conda_is_found_behind_the_interactive_guard(cluster, tool, shell):
    if not (_TOOLS[tool] and shutil.which(shell)):
        pytest.skip(f"{tool} or {shell} is not installed")
    lab, rankwatch = cluster(shell=shell, hosts=1)
    root, env = lab.home / "odd place", {"HOME": str(lab.home), "PATH": "/usr/bin:/bin"}
    if tool == "conda":
        setup = f"export CONDA_ENVS_PATH='{root}/envs'\neval \"$('{_TOOLS[tool]}' shell.bash hook)\"\n"
    else:
        setup = f"export MAMBA_EXE='{_TOOLS[tool]}' MAMBA_ROOT_PREFIX='{root}'\n"
    (lab.home / ".bashrc").write_text(_GUARD + setup)
    prefix = root / "envs/vision"
    subprocess.run([_TOOLS[tool], "create", "-qy", "--offline", "-p", prefix], env=env, check=True)
    _furnish(prefix)
    for name in ("vision", "~/odd place/envs/vision")[: 1 + (shell == "bash")]:
        rankwatch("run", "-H", "n1", "--conda", name, "--", "train")
        assert logs() == [f"{prefix} yes\n"]
    done = rankwatch("run", "-H", "n1", "--conda", "$(touch made)", "--", "train", check=False)
    assert "n1: --conda $(touch made): " in done.stderr
    assert f"{tool} says: " in done.stderr
    assert not (lab.home / "made").exists()


def test_an_environment_given_by_its_path_needs_no_conda(rankwatch, tmp_path):
    _furnish(tmp_path / "env")
    rankwatch("run", "-H", "n1", "--conda", tmp_path / "env", "--", "train")
    assert logs() == [f"{tmp_path}/env yes\n"]


@pytest.mark.slow
def test_the_check_sees_what_conda_gives_a_job(rankwatch, tmp_path):
    _furnish(tmp_path / "env")
    (tmp_path / "env/bin/python").symlink_to(os.path.realpath(sys.executable))
    assert f"{tmp_path}/env/bin/python" in rankwatch("hosts", "check", "-H", "n1", "--conda", "./env", "--json").stdout
    done = rankwatch("hosts", "check", "-H", "n1", "--conda", "absent", check=False)
    assert done.returncode == 1
    assert "--conda absent: " in done.stdout


def test_python_may_start_at_each_hosts_home(cluster):
    lab, rankwatch = cluster(separate_homes=True)
    for host in lab.addresses:
        (lab.home_of(host) / "python").write_text(f'#!/bin/sh\necho "$1 on {host}"')
        (lab.home_of(host) / "python").chmod(0o755)
    rankwatch("run", "-H", "n1,n2", "--python", "~/python", "--", "train.py")
    assert logs() == ["train.py on n1\n", "train.py on n2\n"]
