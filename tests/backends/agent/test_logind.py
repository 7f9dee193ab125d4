"""logind's files and the login's cgroup are stand-ins, and so is busctl."""

import os
from contextlib import closing

import pytest

from rankwatch.backends.agent import logind
from tests.lab import PYTHON, Lab, Rankwatch, python36
from tests.lab.mounts import can_unshare

SESSION = "0::/user.slice/user-7.slice/session-3.scope\n"
OWN_SCOPE = "0::/user.slice/user-7.slice/user@7.service/app.slice/rankwatch-1.scope\n"
YES, NO = "KillUserProcesses=yes", "KillUserProcesses=no"
MAIN, VENDOR = "etc/logind.conf", "usr/logind.conf"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("user", "files", "warns"),
    [
        ("ann", {MAIN: "[Login]\n KillUserProcesses = True"}, True),
        ("ann", {MAIN: "#" + NO}, False),
        ("ann", {MAIN: "#" + YES}, True),
        ("ann", {MAIN: f"{NO}\n#{YES}"}, False),
        ("ann", {MAIN: "[Login]", VENDOR: "#" + YES}, True),
        ("ann", {MAIN: "#" + NO, VENDOR: YES}, False),
        ("ann", {"busctl": "#!/bin/sh\necho b true"}, True),
        ("ann", {"busctl": "#!/bin/sh\necho b false"}, False),
        ("ann", {}, False),
        ("ann", {MAIN: NO, "usr/logind.conf.d/a.conf": YES}, True),
        ("ann", {MAIN: NO, "etc/logind.conf.d/a.conf.bak": YES}, False),
        ("ann", {"etc/logind.conf.d/a.conf": NO, "usr/logind.conf.d/b.conf": YES}, True),
        ("ann", {MAIN: NO, "etc/logind.conf.d/a.conf": "", "usr/logind.conf.d/a.conf": YES}, False),
        ("ann", {MAIN: f"{YES}\nKillExcludeUsers=bob ann\nKillExcludeUsers=cy"}, False),
        ("ann", {MAIN: f"{YES}\nKillExcludeUsers=ann\nKillExcludeUsers="}, True),
        ("ann", {MAIN: f"{NO}\nKillOnlyUsers=ann"}, True),
        ("ann", {MAIN: f"{YES}\nKillOnlyUsers=bob"}, False),
        ("root", {MAIN: YES}, False),
        ("root", {MAIN: f"{YES}\nKillExcludeUsers=ann"}, True),
        ("ann", {MAIN: YES, "cgroup": "0::/system.slice/slurmstepd.scope/job_4/step_0"}, False),
        ("ann", {MAIN: YES, "cgroup": "2:cpu:/\n1:name=systemd:/user.slice/user-7.slice/session-c1.scope"}, True),
        ("ann", {MAIN: YES, "linger/ann": ""}, True),  # Lingering alone saves nothing.
    ],
)
def test_who_is_warned(tmp_path, monkeypatch, user, files, warns):
    write(tmp_path, {"cgroup": SESSION} | files)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(logind, "_user", lambda: user)
    monkeypatch.setattr(logind, "_CGROUP", str(tmp_path / "cgroup"))
    monkeypatch.setattr(logind, "_LINGERING", str(tmp_path / "linger"))
    monkeypatch.setattr(logind, "_FOLDERS", [str(tmp_path / "etc"), str(tmp_path / "usr")])
    assert bool(logind.outlive_login()) == warns


@pytest.mark.slow
def test_the_check_and_the_launch_warn_until_the_user_lingers(tmp_path):
    replaced = {"/etc/systemd": tmp_path / "etc", "/var/lib/systemd": tmp_path / "var"}
    if not (can_unshare("--mount") and all(map(os.path.isdir, replaced))):
        pytest.skip("it needs root, and systemd's folders")
    python = f'#!/bin/sh\nmount --bind {tmp_path}/cgroup /proc/$$/cgroup\nexec {python36() or PYTHON} "$@"'
    write(tmp_path, {MAIN: f"{YES}\nKillExcludeUsers=", "var/linger/ann": "", "cgroup": SESSION, "python": python})
    with (
        Lab(tmp_path / "lab", python=tmp_path / "python", replaced=replaced) as lab,
        closing(Rankwatch(tmp_path / "home", lab.env, tmp_path)) as rankwatch,
    ):
        write(lab.bin, {"busctl": f"#!/bin/sh\necho {OWN_SCOPE.strip()} > {tmp_path}/cgroup; echo o /job/1"})

        def warnings():
            said = []
            for line in (("hosts", "check", "-H", "n1"), ("run", "-H", "n1", "--", "true")):
                write(tmp_path, {"cgroup": SESSION})
                done = rankwatch(*line)
                said.append(" ".join((done.stdout + done.stderr).split()))
            return said

        assert all("`loginctl enable-linger`" in said for said in warnings())
        write(tmp_path, {"var/linger/root": ""})
        assert not any("KillUserProcesses" in said for said in warnings())
