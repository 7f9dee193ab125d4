"""A real Slurm cluster of two nodes on loopback, with its own ports, folders and munge key."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

from tests.lab import processes
from tests.lab.waiting import until

_PATH = f"{os.environ['PATH']}:/usr/sbin"
_FREEZER = Path("/sys/fs/cgroup/freezer")
_PROGRAMS = ("munged", "slurmctld", "slurmd", "srun", "salloc", "sbatch")


class Slurm:
    """Nodes s1 and s2. Put `env` in the environment of whatever is to see the cluster.

    Each node has `gpus` files that Slurm hands out as GPUs. A job in the partition `urgent` pre-empts those in
    `requeued`, at once, and those in `cancelled`, after a grace time.
    """

    nodes = ("s1", "s2")

    def __init__(self, folder, proctrack="linuxproc", gpus=0):
        self.folder = Path(folder).resolve()
        self.log = self.folder / "slurm.log"
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self._proctrack, self._gpus = proctrack, gpus
        self._cleanup = contextlib.ExitStack()

    @staticmethod
    def obstacle(proctrack="linuxproc"):
        """Why there can be none here; None if there can."""
        if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
            return f"{missing[0]} is not installed (Debian's slurm-wlm and munge)"
        if proctrack == "cgroup" and not os.access(_FREEZER, os.W_OK):
            return "there is no version 1 freezer cgroup to write in"
        return None if os.geteuid() == 0 else "slurmd needs root"

    def __enter__(self):
        with contextlib.ExitStack() as self._cleanup:
            self._write_files()
            if self._proctrack == "cgroup":
                self._make_cgroup()
            self._cleanup.callback(processes.end_carrying, self.env.items())
            self._start_daemons()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def run(self, *command, check=True):
        """Run one of Slurm's commands, such as squeue."""
        done = subprocess.run(command, env=os.environ | self.env, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), f"{command}: {done.stderr}\n{self.log.read_text()[-2000:]}"
        return done

    @contextlib.contextmanager
    def salloc(self, nodes=2):
        """An allocation. Gives the variables that a shell inside it would have."""
        said = self.run("salloc", "--no-shell", f"--nodes={nodes}").stderr
        job = re.search(r"Granted job allocation (\d+)", said)[1]
        names = self.run("squeue", "--noheader", f"--jobs={job}", "--format=%N").stdout.strip()
        try:
            yield self.env | {"SLURM_JOB_ID": job, "SLURM_JOB_NODELIST": names, "SLURM_JOB_NUM_NODES": str(nodes)}
        finally:
            self.cancel(job)

    def sbatch(self, script, *options):
        """Submit shell text, and return the job's id. Its output goes to `output(job)`."""
        path = self.folder / f"{uuid.uuid4().hex}.sh"
        path.write_text(f"#!/bin/sh\n{script}\n")
        return self.run("sbatch", "--parsable", *options, str(path)).stdout.strip()

    def output(self, job):
        return self.folder / f"slurm-{job}.out"

    def state(self, job):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T").stdout.strip()

    def cancel(self, job):
        self.run("scancel", job, check=False)
        until(lambda: self.state(job) not in ("PENDING", "RUNNING", "COMPLETING"))

    def _write_files(self):
        folder = self.folder
        for name in ("state", *self.nodes):
            (folder / name).mkdir(parents=True)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        controller_port, *ports = _free_ports(1 + len(self.nodes))
        here = socket.gethostname().partition(".")[0]
        settings = {
            "ClusterName": "lab",
            "SlurmctldHost": f"{here}(127.0.0.1)",
            "SlurmctldPort": controller_port,
            "SlurmUser": "root",
            "AuthInfo": f"socket={folder}/munge",
            "StateSaveLocation": folder / "state",
            "SlurmdSpoolDir": folder / "%n",
            "SlurmctldPidFile": folder / "slurmctld.pid",
            "SlurmdPidFile": folder / "%n.pid",
            "SlurmdLogFile": folder / "%n.log",
            "ProctrackType": f"proctrack/{self._proctrack}",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
            "SlurmdParameters": "config_overrides",
            "MailProg": shutil.which("true"),
            "KillWait": 5,
            "PreemptType": "preempt/partition_prio",
            "PreemptMode": "REQUEUE",
        }
        lines = [f"{name}={value}" for name, value in settings.items()]
        if self._gpus:
            lines += ["GresTypes=gpu", f"NodeName=DEFAULT Gres=gpu:fake:{self._gpus}"]
            for index in range(self._gpus):
                (folder / f"gpu{index}").symlink_to(os.devnull)
            (folder / "gres.conf").write_text(f"Name=gpu Type=fake File={folder}/gpu[0-{self._gpus - 1}]\n")
        for node, port in zip(self.nodes, ports, strict=True):
            lines.append(f"NodeName={node} NodeHostname={here} NodeAddr=127.0.0.1 Port={port} CPUs=8")
        lines.append("PartitionName=lab Nodes=ALL Default=YES State=UP PreemptMode=OFF")
        lines.append("PartitionName=requeued Nodes=ALL State=UP PreemptMode=REQUEUE")
        lines.append("PartitionName=cancelled Nodes=ALL State=UP PreemptMode=CANCEL GraceTime=60")
        lines.append("PartitionName=urgent Nodes=ALL State=UP PreemptMode=OFF PriorityTier=2")
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        (folder / "plugstack.conf").touch()

    def _make_cgroup(self):
        """Slurm is shown one new freezer group as its whole tree, and no other controller."""
        group = _FREEZER / f"lab-{uuid.uuid4().hex}"
        group.mkdir()
        self._cleanup.callback(until, lambda: _remove_cgroup(group))
        (self.folder / "cgroup").mkdir()
        (self.folder / "cgroup/freezer").symlink_to(group)
        (self.folder / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={self.folder}/cgroup\n")

    def _start_daemons(self):
        files = (f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log"))
        daemons = [self._start("munged", "--foreground", "--force", f"--socket={self.folder}/munge", *files)]

        def ready(condition):
            assert all(daemon.poll() is None for daemon in daemons), self.log.read_text()
            return condition()

        until(lambda: ready((self.folder / "munge.pid").exists))
        daemons.append(self._start("slurmctld", "-D", "-c"))
        until(lambda: ready(lambda: "Running as primary" in self.log.read_text()))
        daemons += [self._start("slurmd", "-D", "-N", node) for node in self.nodes]
        states = ("sinfo", "--noheader", "--Node", "--partition=lab", "--format=%t")
        until(lambda: ready(lambda: self.run(*states, check=False).stdout.split() == ["idle"] * len(self.nodes)))

    def _start(self, program, *arguments):
        command = [shutil.which(program, path=_PATH), *arguments]
        daemon = processes.start_server(command, self.log, os.environ | self.env)
        self._cleanup.callback(processes.end_child, daemon)
        return daemon


def _remove_cgroup(group):
    for folder, _, _ in os.walk(group, topdown=False):
        with contextlib.suppress(OSError):  # Busy until its last process has gone.
            os.rmdir(folder)
    return not group.exists()


def _free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
