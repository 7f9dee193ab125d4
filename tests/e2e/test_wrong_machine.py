"""Another machine is a lab whose hosts see ids of their own, or a command in namespaces of its own."""

import json
import os
import subprocess
import sys

import pytest

from tests.lab import Lab, mounts, until
from tests.lab.jobs import Job
from tests.workflows.experiments.helpers import write_project

BOOT_ID = "/proc/sys/kernel/random/boot_id"
needs_namespaces = pytest.mark.skipif(
    not (mounts.can_unshare("--mount", "--uts", "--pid", "--fork") and os.path.exists("/etc/machine-id")),
    reason="needs root, namespaces and /etc/machine-id",
)


def marks(folder):
    return list(folder.rglob("ended-by-*"))


def other_lab(tmp_path, home, files=(BOOT_ID, "/etc/machine-id")):
    (tmp_path / "id").write_text("0123456789abcdef0123456789abcdef\n")
    return Lab(tmp_path / "other", hosts=1, home=home, replaced=dict.fromkeys(files, tmp_path / "id"))


def alias(name, to):
    return (
        f"Host {name}\n  HostName {to.addresses['n1']}\n  Port {to.port}\n"
        f'  IdentityFile "{to.key}"\n  UserKnownHostsFile "{to.known_hosts}"\n'
    )


@needs_namespaces
@pytest.mark.parametrize("kind", ["login node", "container", "first release"])
def test_a_kill_of_localhost_is_not_confirmed_elsewhere(rankwatch, home, tmp_path, kind):
    job = Job(rankwatch, "train()", "--restarts", 2, hosts="localhost")
    rankwatch.kill_supervisors()
    if kind == "first release":
        path = job.folder / "attempts/1/ready.json"
        ready = json.loads(path.read_text())
        del ready["places"][0]["machine"]
        path.write_text(json.dumps(ready))
    (tmp_path / "boot").write_text("second\n")
    steps = "true" if kind == "container" else f"hostname login2; mount --bind {tmp_path}/boot {BOOT_ID}"
    enter = ["unshare", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-ec", steps + '; "$@"', "sh"]

    def elsewhere(*args):
        command = [*enter, sys.executable, "-m", "rankwatch", *args]
        return subprocess.run(command, env=os.environ | rankwatch.env, capture_output=True, text=True, timeout=100)

    assert json.loads(elsewhere("status", job.id, "--json").stdout)["state"] == "unknown"
    assert "nothing was ended" in elsewhere("restart", job.id).stderr
    done = elsewhere("kill", job.id)
    here = os.uname().nodename
    assert done.returncode == 1
    assert f"started on {here}, and this is {here if kind == 'container' else 'login2'}" in done.stderr
    assert (len(rankwatch.job_processes()), marks(home)) == (1, [])
    assert "All its processes are gone" in rankwatch("kill", job.id).stderr
    assert (rankwatch.job_processes(), job.status()["attempt"]) == ([], 1)


@needs_namespaces
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["shared home", "own home", "clone", "clone with its own home"])
def test_an_alias_that_moved_is_not_reached(rankwatch, lab, tmp_path, kind):
    job = Job(rankwatch, "train()", "--restarts", 2, hosts="n1")
    rankwatch.kill_supervisors()
    files = [BOOT_ID] if "clone" in kind else [BOOT_ID, "/etc/machine-id"]
    with other_lab(tmp_path, None if "own home" in kind else lab.home, files) as other:
        with lab.configured(alias("n1", other)):
            for flags in (["--signal", "TERM"], ["--rank", 0], []):
                done = rankwatch("kill", job.id, *flags, check=False)
                assert (done.returncode, "n1: another machine" in done.stderr) == (1, True)
            assert rankwatch("rm", job.id, check=False).returncode == 1
            rankwatch.kill_supervisors()
        assert (len(rankwatch.job_processes()), marks(other.home / ".local/state/rankwatch/node" / job.id)) == (1, [])
    rankwatch("kill", job.id)
    assert not rankwatch.job_processes()


@needs_namespaces
@pytest.mark.slow
def test_no_spare_replaces_another_machine_until_the_user_gives_the_first_up(rankwatch, lab, tmp_path):
    source = "train('fail' if (RANK, ATTEMPT) == (0, 1) else 'stop'); sys.exit(3)"
    job = Job(rankwatch, source, "--spare", "n3", hosts="n2,n7")
    rankwatch.kill_supervisors()
    job.touch("fail")
    with other_lab(tmp_path, lab.home) as other, lab.configured(alias("n7", other)):
        job.until(lambda status: status["failure"])
        waited = rankwatch.json("wait", job.id, "--timeout", 6, check=False)
        assert (waited["attempt"], "The restart waits" in waited["reason"]) == (1, True)
        lab.crash("n7")
        assert "has no host 'n8'" in rankwatch("kill", job.id, "--assume-gone", "n8", check=False).stderr
        said = rankwatch("kill", job.id, "--assume-gone", "n7").stderr
        assert "on n7 are assumed to be gone" in said and "All its" not in said
        rankwatch("restart", job.id)
        assert job.until_state("running")["attempt"] == 2


def test_a_host_that_never_answers_again_can_be_given_up(rankwatch, lab):
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, "train()", hosts="c1")
        net.cut("c1")
        rankwatch("kill", job.id, "--assume-gone", "c1")
        assert job.until_state("killed")["warnings"] == ["Its processes on c1 are assumed to be gone."]
        until(lambda: not rankwatch.supervisors())


@pytest.mark.slow
def test_a_run_keeps_its_ssh_config_while_that_exists(rankwatch, lab, tmp_path):
    own, wrong = tmp_path / "own", tmp_path / "wrong"
    own.write_text(lab.ssh_config.read_text())
    wrong.write_text("Host n1\n  HostName 127.0.1.254\n" + lab.ssh_config.read_text())
    first, second = (Job(rankwatch, "train()", "-F", own, hosts="n1") for _ in range(2))
    rankwatch.kill_supervisors()
    rankwatch("kill", first.id, env={"RANKWATCH_SSH_CONFIG": str(wrong)})
    own.unlink()
    rankwatch("kill", second.id)
    assert not rankwatch.job_processes()


@pytest.mark.slow
def test_a_group_is_stopped_through_each_experiments_own_config(rankwatch, lab, tmp_path):
    write_project(tmp_path)
    (tmp_path / "hold-prepare").touch()
    for name in ("a", "b"):
        config = tmp_path / f"config-{name}"
        others = "Host a b\n  HostName 127.0.1.254\n"
        config.write_text(f"Host {name}\n  HostName {lab.addresses['n1']}\n{others}{lab.ssh_config.read_text()}")
        rankwatch("pipeline", "job.toml", "--directory-format", name, "-H", name, "-F", config, "--detach")
    until(lambda: len(rankwatch.job_processes()) == 2)
    rankwatch("experiments", "g", "--stop")
    assert not rankwatch.job_processes()


@pytest.mark.slow
@pytest.mark.parametrize(("hosts", "state"), [("c1", "unknown"), ("n2,c1", "running")])
def test_why_claims_no_progress_for_a_host_that_has_just_frozen(rankwatch, lab, hosts, state):
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, "train()", "--restarts", 1, hosts=hosts)
        job.until_training()
        assert "It is making progress." in rankwatch("why", job.id).stdout
        net.freeze("c1")
        said = rankwatch("why", job.id).stdout
        assert "It is making progress." not in said and "c1: unreachable" in said
        assert state in said.splitlines()[0]
