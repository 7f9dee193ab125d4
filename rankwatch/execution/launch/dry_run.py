"""What a launch would start where, without asking a host."""

from msgspec import Struct

from rankwatch.execution.launch import environment
from rankwatch.execution.launch.commands import Commands
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable, load_profile
from rankwatch.store.attempt import Place

_FOLDER, _FOUND = "<the run's folder>", "<found at launch>"


class PlannedProcess(Struct, frozen=True):
    role: str
    rank: int
    host: str
    command: list[str]
    env: dict[str, str]


class DryRun(Struct, frozen=True):
    folder: str  # where they would work
    processes: list[PlannedProcess]


def dry_run(job: Job) -> DryRun:
    table = load_profile(job.profile).launch or LaunchTable()
    plan = make_plan(job, table, job.hosts)
    commands = Commands(job, table, plan)
    place = Place(
        "", "", folder=_FOLDER, address=job.address or _FOUND, own_address=_FOUND, port=job.port or "<a free port>"
    )
    processes = []
    for process in plan.processes:
        variables = job.env | dict.fromkeys(job.private_env, "<not shown>")
        variables |= environment.process_variables(job, commands.table, plan, process, place, "<the run's id>")
        shown = {name: value for name, value in variables.items() if not name.startswith("RANKWATCH_")}
        host = plan.hosts[process.host].label
        processes.append(PlannedProcess(process.role, process.rank, host, commands.shown(process, _FOLDER), shown))
    has_own_folder = (job.sync or job.own_folder) and not job.cwd
    return DryRun("a folder of the run's own" if has_own_folder else environment.folders(job)[0], processes)
