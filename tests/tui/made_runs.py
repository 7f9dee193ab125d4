"""Stored runs of made-up logs, and an app that shows made-up views of them. No host is reached."""

import asyncio
import contextlib
import math

from rankwatch.api.client import AsyncClient
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import HostError
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.attempt import ORDER_RECORD
from rankwatch.store.diagnosis import Diagnosis, StackGroup, Suspect
from rankwatch.store.run import StoredRun, create_run
from rankwatch.store.status import HostStatus, ProcessStatus, RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor import link
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.requests import NextStatus
from rankwatch.tui.app import RankwatchApp
from tests.tui.snapshots import until, using

NOON = 1_800_000_000


def stored_run(name="resnet-50", hosts=4, per_host=2, id="abc2345", **options):
    names = [Host(f"n{n + 1}") for n in range(hosts)]
    run = create_run(Job(["python", "train.py"], names, name, per_host=per_host, **options))
    run = StoredRun(run.folder.rename(run.folder.with_name(id)))
    new_attempt(run)
    return run


def new_attempt(run):
    return run.claim(len(run.attempts()) + 1, make_plan(run.job, LaunchTable(), run.job.hosts))


def write(attempt, rank, text, at=NOON):
    with attempt.log_path(attempt.plan.workers[rank]).open("ab") as log, attempt.order_path.open("ab") as order:
        offset = log.tell()
        size = log.write(text.encode(errors="surrogateescape"))
        log.flush()
        order.write(ORDER_RECORD.pack(rank, size, offset, at))


def lines_at(step, rank, rate=300):
    loss = 0.3 + 2 * math.exp(-step / rate) + 0.04 * math.sin(step * 1.7 + rank)
    text = f"step {step} loss {loss:.4f} speed {230 + 9 * math.sin(step / 70 + rank / 5):.1f} samples/s\n"
    if step % 200 == 0 and rank == 0:
        text += f"step {step} val loss {0.6 + ((step - 1000) / 900) ** 2:.3f}\nSaved checkpoint to model-{step}.pt\n"
    return text


def train(attempt, steps, rate=300):
    for step in steps:
        for worker in attempt.plan.workers:
            write(attempt, worker.rank, lines_at(step, worker.rank, rate), NOON + step / 2)


def running(run, **changes):
    plan = run.attempt().plan
    processes = [
        ProcessStatus(
            *(
                each.role,
                each.rank,
                plan.hosts[each.host].label,
                "running",
                4100 + each.rank,
                None,
                0.4,
                98,
                int(2.1 * 2**30),
            ),
            *(None, None, 1240, 230.0 - each.rank % 5, 0.412),
        )
        for each in plan.processes
    ]
    view = RunStatus(
        *(run.id, run.record.name, "running", NOON, len(run.attempts())),
        supervised=True,
        started=NOON,
        stall_limit_s=10,
        step=1240,
        speed=1843.2,
        speed_unit="samples/s",
        loss=0.412,
        hosts=[HostStatus(host.label, True) for host in plan.hosts],
        processes=processes,
        caught_up=True,
        at=NOON + 724,
    )
    return replace(view, **changes)


def stalled(run, rank=5):
    view = running(run)
    processes = [
        each._replace(speed=None, silent_s=41, cpu_pct=1, gpu_pct=100, gpu_mem=30 << 30) for each in view.processes
    ]
    processes[rank] = victim = processes[rank]._replace(state="stopped", cpu_pct=0, gpu_pct=0)
    reason = "stopped (state T); the others wait in all_reduce"
    others = tuple(("worker", each.rank) for each in processes if each is not victim)
    diagnosis = Diagnosis(
        (Suspect("worker", rank, victim.host, reason),),
        (StackGroup("all_reduce", others, ("all_reduce (c10d.py:90)", "main (train.py:41)")),),
        f"{len(others)} ranks in all_reduce",
    )
    return replace(
        view,
        state="stalled",
        reason=f"rank {rank} on {victim.host}: {reason}.",
        quiet_s=41,
        speed=None,
        processes=processes,
        diagnosis=diagnosis,
    )


class Nowhere:
    """A transport to hosts that do not exist."""

    needed_a_person = False

    def __init__(self):
        self.asked = []

    async def open(self, host, argv):
        self.asked.append(host.label)
        raise HostError(host, "unreachable", "it is made up.")

    async def close(self):
        pass


class StillSupervisor(Supervisor):
    """Reads the stored logs, and reports whatever status it is given."""

    statuses = {}  # noqa: RUF012

    def _control_once(self):
        self.index.catch_up()
        return self.statuses[self.run.id]

    async def _take_or_yield_control(self):
        self.has_control = True

    async def _rest(self, *_, **__):
        await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def opened(monkeypatch, run, status, size=(80, 24), read_only=False):
    """A pilot for the app on this run. Set `StillSupervisor.statuses[run.id]` to change what it shows."""
    StillSupervisor.statuses[run.id] = status
    monkeypatch.setattr(link, "Supervisor", StillSupervisor)
    monkeypatch.setattr(link, "fleet_of", lambda *_: Fleet(Nowhere()))
    for starter in ("start_supervisor", "start_unattended"):
        monkeypatch.setattr(link, starter, lambda *_: None)
    monkeypatch.setattr(link, "NextStatus", lambda _: NextStatus(math.inf))  # Made-up statuses have one time.
    async with using(RankwatchApp(AsyncClient(read_only=read_only).run(run.id), read_only), size) as pilot:
        await until(pilot, lambda: pilot.app.screen.following.status is status)
        yield pilot
