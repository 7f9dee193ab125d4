"""Timing PyTorch's own all-reduce between two hosts, with the Python that a job would get."""

import re
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.interpreter import Interpreter
from rankwatch.backends.protocol.load_test import Load
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import environment
from rankwatch.execution.load_test.hosts import Participant
from rankwatch.execution.survey.rounds import Failure
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job

_SETUP_S, _RUN_S = 50, 120
_RESULT = re.compile(r"(?m)^all-reduce (\w+) ([\d.e+]+)$")


class AllReduce:
    def __init__(self, fleet: Fleet, job: Job) -> None:
        self._fleet, self._job = fleet, job
        self._script = resources.files("rankwatch.profiles").joinpath("workloads/all_reduce.py").read_text("utf-8")
        self._found: dict[Host, tuple[str, str]] = {}  # each host's Python and folder

    async def find_torch(self, hosts: Sequence[Host]) -> tuple[list[str], list[str]]:
        """The labels of the hosts that have it, and notes on the others."""
        job, lacking = self._job, defaultdict(list)
        names, folders = [job.python] if job.python else ["python", "python3"], environment.folders(job)
        replies = await for_all(
            hosts, lambda host: Interpreter(self._fleet, host).for_job(folders, job.setup, names, _SETUP_S, job.conda)
        )
        for host, reply in zip(hosts, replies, strict=True):
            if isinstance(reply, RankwatchError):
                lacking[str(Failure.of(reply))].append(host.label)
            elif not reply.python:
                lacking[str(reply.problem)].append(host.label)
            elif "torch" not in reply.python.frameworks:
                lacking[f"{reply.python.path} has no PyTorch; try --setup, --conda or --python"].append(host.label)
            else:
                self._found[host] = reply.python.path, reply.folder or "/"
        notes = [f"No all-reduce on {fold(labels)}: {why.rstrip('.')}." for why, labels in lacking.items()]
        return [host.label for host in self._found], notes

    async def between(self, first: Participant, second: Participant) -> tuple[str, float]:
        """The backend, and the tensor's bytes a second."""
        port = await Load(self._fleet, first.host).free_port()

        async def run(rank: int) -> str:
            member = (first, second)[rank]
            python, folder = self._found[member.host]
            command = [python, "-c", self._script, *map(str, (rank, member.address, first.address, port))]
            load = Load(self._fleet, member.host, _RUN_S + _SETUP_S)
            return await load.output_of(command, folder, self._job.setup, self._job.conda, _RUN_S)

        replies = await for_all((0, 1), run)
        if errors := [str(reply) for reply in replies if isinstance(reply, RankwatchError)]:
            raise RankwatchError("; ".join(errors))
        if not (found := _RESULT.search(str(replies[0]))):
            raise RankwatchError(f"{first.host.label}: it printed no result")
        return found[1], float(found[2])
