"""Open MPI: mpirun on the first host, and its daemon on each other. They start ranks through backends/agent/stubs.py.

The keepers start the daemons too, so the hosts need no SSH between them, and every rank has its own host's set-up.
"""

import os
import shlex
from collections.abc import Sequence

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.starting import Launchers
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch.rendezvous import LOOPBACK
from rankwatch.job.launcher_options import Launcher
from rankwatch.job.plan import LaunchPlan
from rankwatch.store.attempt import Attempt, Place

_DAEMONS = ("orted", "prted")
_ASKS_WITHIN_S = 60
# One command line serves all hosts, and each has the stub at a path of its own.
_STUB = ["/bin/sh", "-c", 'exec "$RANKWATCH_STUB" "$@"', "rankwatch"]
VARIABLES = {"RANKWATCH_STUB": "{folder}/stubs/rank", "RANKWATCH_RANK_FROM": "OMPI_COMM_WORLD_RANK"}


def _names(plan: LaunchPlan) -> list[str]:
    """What mpirun calls the hosts. It would take two real names of one machine for one host."""
    return ["localhost", *(f"rankwatch-host{index}" for index in range(1, len(plan.hosts)))]


def command(launcher: Launcher, program: list[str], plan: LaunchPlan) -> list[str]:
    slots = ",".join(f"{name}:{plan.local_workers[index]}" for index, name in enumerate(_names(plan)))
    count = [] if launcher.total else ["-np", str(len(plan.workers))]
    return [launcher.words[0], "--host", slots, *count, *launcher.words[1:], *_STUB, *program]


def host_variables(places: Sequence[Place], index: int) -> dict[str, str]:
    """What depends on where the hosts are. Open MPI 5 has other names than 4."""
    place = places[index]
    agent = f"{place.folder}/stubs/remote" if len(places) > 1 else "false"
    variables = {"OMPI_MCA_plm_rsh_agent": agent, "PRTE_MCA_plm_ssh_agent": agent}
    if len(places) > 1 and place.address == LOOPBACK:
        variables |= {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl_tcp_if_include": "lo"}
    if sum(other.hostname == place.hostname for other in places) > 1:
        # Files are named by host name and local rank, so those of two names of one machine would collide.
        names = ["OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory"]
        names += ["PRTE_MCA_prte_tmpdir_base", "OMPI_MCA_btl_sm_backing_directory"]
        variables |= dict.fromkeys(names, f"{place.folder}/stubs")
    return variables


async def daemon_commands(fleet: Fleet, attempt: Attempt) -> list[list[str]]:
    """For each host but the first, where mpirun has started."""
    first, names = attempt.plan.hosts[0], _names(attempt.plan)[1:]
    asked = await Launchers(fleet, first, 2 * _ASKS_WITHIN_S).daemons(attempt.part(0), names, _ASKS_WITHIN_S)
    if asked.commands is None:
        said = " ".join(word for word in asked.said.split() if not word.startswith("-----"))[:800]
        raise RankwatchError(f"{first.label}: mpirun, which must be Open MPI's, did not start the job. It says: {said}")
    return list(map(daemon_words, asked.commands))


def daemon_words(line: str) -> list[str]:
    """The daemon's own words in a line that was meant for a shell. What sets the PATH around it is not needed."""
    lexer = shlex.shlex(line.rstrip().removesuffix(" )"), posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\n;", True, ""
    try:
        words = list(lexer)
        words = words[next(at for at, word in enumerate(words) if os.path.basename(word) in _DAEMONS) :]
    except (ValueError, StopIteration):
        raise RankwatchError(
            "mpirun asked for a daemon that is neither orted nor prted. Use Open MPI 4 or 5."
        ) from None
    # Paths in the first host's part mean nothing elsewhere, and each daemon has its own in its variables.
    theirs = [at for at, word in enumerate(words) if word.endswith(("/stubs", "/stubs/remote"))]
    dropped = {at - back for at in theirs for back in range(3)}
    return [word for at, word in enumerate(words) if at not in dropped and word != "--daemonize"]
