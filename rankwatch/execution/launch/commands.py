"""What the keeper runs for each process: the user's command, or a launcher and the ranks that wait for it."""

import os
import re
from collections.abc import Sequence

from rankwatch.execution.launch import environment, mpirun, torchrun
from rankwatch.job.job import Job
from rankwatch.job.launcher_options import accelerate_options_start, elastic_torchrun, find_launcher
from rankwatch.job.plan import LaunchPlan, Process, Role
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.attempt import Place
from rankwatch.structs import replace


class Commands:
    def __init__(self, job: Job, launch: LaunchTable, plan: LaunchPlan) -> None:
        self._job, self._plan = job, plan
        self.launcher = find_launcher(job, launch)
        self.is_mpi = bool(self.launcher and self.launcher.kind == "mpirun")
        self.table = launch
        """The profile's, with what the launcher needs."""
        self.daemons: list[list[str]] = []
        """What mpirun has asked for on the other hosts."""
        if self.launcher:
            ours = launch.launcher_env | (mpirun.VARIABLES if self.is_mpi else torchrun.VARIABLES)
            self.table = replace(launch, launcher=self.launcher.kind, launcher_env=ours)
        elif plan.local_ranks is not None and elastic_torchrun(job):
            ours = torchrun.RENDEZVOUS | {"PET_NPROC_PER_NODE": plan.local_ranks or 1}
            self.table = replace(launch, env=launch.env | ours)

    def programs(self, index: int) -> list[str]:
        """Those that the host must have."""
        if self.launcher and not self.is_mpi:
            return torchrun.command(self._job, self.launcher, [], "")[:1]
        first = self.launcher.words[:1] if self.launcher and index == 0 else []
        return [*first, self._program(index, "")[0]]

    def script(self, index: int) -> str | None:
        """The file that Python or a shell is to run, where the command plainly names one."""
        words = self._program(index, "")
        if re.fullmatch(r"python[0-9.]*|bash|sh", os.path.basename(words[0])):
            words = [word for word in words[1:] if word != "-u"]
        elif not self.launcher or self.is_mpi or "no-python" in self.launcher.options:
            return None
        is_file = words and re.fullmatch(r"[^-].*\.(py|sh)", words[0])
        return words[0] if is_file and not self._job.workload else None

    def argv(self, process: Process, folder: str, added: Sequence[str] = (), dropped: Sequence[str] = ()) -> list[str]:
        """`added` and `dropped` are a restart's changes to the program's arguments."""
        if self.launcher and process.role == Role.WORKER:
            return [f"{folder}/stubs/wait"]
        program = [*environment.without_flags(self._program(process.host, folder), list(dropped)), *added]
        if not self.launcher:
            return program
        if not self.is_mpi:
            return torchrun.command(self._job, self.launcher, program, folder)
        return self.daemons[process.host - 1] if process.host else mpirun.command(self.launcher, program, self._plan)

    def shown(self, process: Process, folder: str) -> list[str]:
        """The command as its user thinks of it."""
        if self.launcher and process.role == Role.WORKER:
            return self._program(process.host, folder)
        return ["<the daemon that mpirun asks for>"] if self.is_mpi and process.host else self.argv(process, folder)

    def variables(self, process: Process, places: Sequence[Place], run_id: str) -> dict[str, str]:
        variables = environment.process_variables(
            self._job, self.table, self._plan, process, places[process.host], run_id
        )
        if self.is_mpi and process.role == Role.SCHEDULER:
            given, ours = self._job.env | self._job.private_env, mpirun.host_variables(places, process.host)
            variables |= {name: value for name, value in ours.items() if name not in given}
        return variables

    def _program(self, index: int, folder: str) -> list[str]:
        if self.launcher and not self.is_mpi:
            return self.launcher.program
        if self._plan.local_ranks is not None:
            return self._own_launcher(self._plan.local_ranks)
        job = replace(self._job, command=self.launcher.program) if self.launcher else self._job
        return environment.command(job, self._plan.hosts[index], folder)

    def _own_launcher(self, local_ranks: int) -> list[str]:
        """With the run's size. Ours come before the user's options, so that those win."""
        command, hosts = self._job.command, len(self._plan.hosts)
        if elastic := elastic_torchrun(self._job):
            return [*torchrun.own_words(self._job, elastic), *elastic.program]
        if at := accelerate_options_start(command):
            ours = ["--num_machines", str(hosts)] if hosts > 1 else []
            if local_ranks:
                ours += ["--num_processes", str(local_ranks * hosts)]
            return [*command[:at], *ours, *command[at:]]
        # On one host, deepspeed would take --num_gpus over the choice of --gpus. The probe tells it of several hosts.
        is_counted = local_ranks and hosts == 1 and not self._plan.gpus
        return [command[0], *(["--num_gpus", str(local_ranks)] if is_counted else []), *command[1:]]
