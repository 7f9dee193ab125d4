"""Who holds up a live job, from its ranks' collectives and their stacks together."""

import contextlib
import json

from msgspec import Struct

from rankwatch.diagnosis import hang_wording, whereabouts
from rankwatch.diagnosis.collectives import Call, Culprit, Fault, Hang, RankCalls, follow_waits
from rankwatch.diagnosis.evidence import Blame, Process
from rankwatch.diagnosis.flight_recorder import Dump, calls_in
from rankwatch.store.diagnosis import CollectiveKind
from rankwatch.structs import replace
from rankwatch.text import plural
from rankwatch.typed_json import from_json

_MARK = "\nCollectives: "  # as the probe writes it
# Nothing shows whether an unrecorded send or recv is routine. So it ranks between a call that is, and one that is not.
_UNKNOWN_ROUTINE = 3


class _Exchange(Struct, frozen=True):
    op: str  # send or recv
    peer: int


class _Report(Struct, frozen=True):
    rank: int
    dumps: list[Dump]
    exchange: _Exchange | None = None  # the one that its main thread is in


def _report_in(dump: str) -> _Report | None:
    with contextlib.suppress(ValueError):
        return from_json(json.loads(dump.partition(_MARK)[2].partition("\n")[0]), _Report)
    return None


def collective_counts(dump: str) -> object:
    """Something that changes whenever the rank begins or ends a collective. None if it reports none."""
    report = _report_in(dump)
    return [recorder.pg_status for recorder in report.dumps] if report else None


def hang_among(workers: list[Process]) -> Hang | None:
    reports = {worker.seen.rank: report for worker in workers if (report := _report_in(worker.seen.stack))}
    if any(report.rank != rank for rank, report in reports.items()):
        return None  # They are not one job, or we number its ranks in another way.
    # The counts take in sends and recvs, so they cannot be compared between ranks.
    dumps = {rank: [replace(dump, pg_status={}) for dump in report.dumps] for rank, report in reports.items()}
    job = calls_in(dumps)
    ranks = {rank: _with_exchange(calls, reports[rank].exchange) for rank, calls in job.ranks.items()}
    return follow_waits(replace(job, ranks=ranks))


def _with_exchange(calls: RankCalls, exchange: _Exchange | None) -> RankCalls:
    if not exchange or any(call.peer is not None for call in calls.unfinished):
        return calls
    call = Call("", 0, exchange.op, peer=exchange.peer)
    return RankCalls((*calls.unfinished, call), calls.reached, calls.routine if calls.unfinished else _UNKNOWN_ROUTINE)


def blame_for(hang: Hang, workers: list[Process]) -> tuple[Blame, str]:
    """The suspects, and the usual remedy."""
    by_rank = {worker.seen.rank: worker for worker in workers}
    culprits = [(by_rank[culprit.rank], culprit) for culprit in hang.culprits if culprit.rank in by_rank]
    waiters = [by_rank[rank] for rank in hang.collective.waiting if rank in by_rank]
    if culprits and len(culprits) > len(hang.waiting) and all(worker.has_left for worker, _ in culprits):
        reason = "is in {}, which the other ranks ended without calling"
        return [(worker, reason.format(whereabouts.place(worker))) for worker in waiters], hang_wording.UNEVEN_LOOPS
    # A recv from any rank is not recorded, so a rank that seems absent may be waiting too.
    if any(not worker.waits and worker.seen.rank not in hang.waiting for worker in workers):
        culprits = [(worker, culprit) for worker, culprit in culprits if culprit.own_call or not worker.waits]
    if not culprits:
        return [], "" if hang.culprits else hang_wording.remedy(hang)
    culprits.sort(key=lambda pair: pair[0].is_busy)
    blame = [(worker, _reason(worker, culprit, waiters)) for worker, culprit in culprits]
    worker, culprit = culprits[0]
    if worker.has_left or _left_its_loop(worker, waiters):
        return blame, hang_wording.UNEVEN_LOOPS
    return blame, (not culprit.own_call and hang_wording.remedy_at(worker.stack)) or hang_wording.remedy(hang)


def is_deadlock(hang: Hang, workers: list[Process]) -> bool:
    """Whether the hang can never end by itself."""
    if hang.collective.kind == CollectiveKind.MISMATCH:
        return True
    by_rank = {worker.seen.rank: worker for worker in workers}

    def is_blocked(rank: int) -> bool:
        # An unfinished call alone is no proof: one that is asynchronous lets its rank go on to the next.
        return rank in by_rank and by_rank[rank].waits and not by_rank[rank].is_busy

    if hang.cycle:
        return all(map(is_blocked, hang.cycle))
    has_exited = any(by_rank[rank].seen.state == "exited" for rank in hang.collective.missing if rank in by_rank)
    return has_exited and hang.collective.op.startswith("all_")


def _left_its_loop(worker: Process, waiters: list[Process]) -> bool:
    return any(worker.stack.is_past_a_loop_of(waiter.stack) for waiter in waiters[:1])


def _reason(worker: Process, culprit: Culprit, waiters: list[Process]) -> str:
    if worker.finished:
        return "its program has ended" if worker.runs else "exited with code 0 before the others"
    if culprit.fault != Fault.LEFT_BEHIND and _left_its_loop(worker, waiters):
        after = "" if worker.seen.step is None else f" after {plural(worker.seen.step, 'step')}"
        return f"left its loop{after} and is in {whereabouts.place(worker)}"
    if culprit.own_call:
        return hang_wording.own_call(culprit, worker.stack.own_line)
    where = f"in {whereabouts.place(worker)}" if worker.stack.known else "gives no stack"
    return where + whereabouts.signs(worker)
