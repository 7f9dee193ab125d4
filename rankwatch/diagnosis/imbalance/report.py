"""A trace's whole analysis, and how it reads in words and in JSON."""

import numpy as np
from msgspec import Struct

from rankwatch.diagnosis.imbalance.figures import PARTS, SYNC, WORK, Breakdown, Figures, compute, summed
from rankwatch.diagnosis.imbalance.layout import Layout
from rankwatch.diagnosis.imbalance.stragglers import MIN_BATCHES, Straggler, Verdict, judge
from rankwatch.errors import InputError
from rankwatch.hosts.ranges import fold, fold_numbers
from rankwatch.metrics.traces import Array, Table
from rankwatch.structs import replace
from rankwatch.text import number, plural, size
from rankwatch.typed_json import to_json

_SENTENCES = {
    "variation": "no rank is slow; the slowest changes from batch to batch",
    "balanced": "the ranks are balanced; no rank is slow",
    "one_rank": "there is one rank, so no imbalance",
    "too_few_batches": f"it takes {MIN_BATCHES} complete batches to tell whether a rank is slow",
}
_NAMED_STRAGGLERS = 8
RECENT_BATCHES = 200
_BREAK = 16  # times the usual step between batches' numbers: the trace was stopped, and started again


class NoBatches(InputError):
    """No batch is complete. In a live trace that only means: not yet."""


class Imbalance(Struct, frozen=True, eq=False):
    """`work` and `sync` are microseconds, by rank and batch like the table's fields."""

    layout: Layout
    table: Table
    work: Array
    sync: Array
    figures: Figures
    verdict: Verdict
    judged: int  # how many of the latest batches the verdict is about

    @property
    def ranks(self) -> int:
        return len(self.table.ranks)

    @property
    def batches(self) -> int:
        return len(self.table.seqnos)

    @property
    def sentences(self) -> list[str]:
        """The verdict, with the line to show alone first. Host names in it are as the user gave them."""
        verdict = self.verdict
        lines = [_describe(straggler) for straggler in verdict.stragglers[:_NAMED_STRAGGLERS]]
        if len(lines) > 1:
            lines.insert(0, _describe_all(verdict))
        if not verdict.follows_length:
            return lines or [_SENTENCES[verdict.cause]]
        follows = f"follows input length (r = {verdict.length_r:.2f})"
        if lines:
            return [*lines, f"the rest of the imbalance {follows}; batch by length"]
        return [f"the imbalance {follows}; no rank is slow; batch by length"]

    @property
    def missing_ranks(self) -> list[int]:
        """The gaps in the ranks' numbers."""
        return sorted(set(range(self.table.ranks[-1])) - set(self.table.ranks.tolist()))

    @property
    def notes(self) -> list[str]:
        """What the figures leave out."""
        skipped = self.table.skipped
        counts = (
            (self.table.incomplete_batches, "incomplete batch", "incomplete batches"),
            (skipped.cut_off_rows, "cut-off last row", None),
            (skipped.repeated_rows, "row that a later one repeats", "rows that later ones repeat"),
            (skipped.header_rows, "header row", None),
            (skipped.empty_files, "file with no rows", "files with no rows"),
        )
        left_out = ", ".join(plural(*count) for count in counts if count[0])
        notes = [f"left out: {left_out}"] if left_out else []
        if self.judged < self.batches:
            notes.append(
                f"the verdict is about the last {plural(self.judged, 'batch', 'batches')}, the figures about all"
            )
        if missing := self.missing_ranks:
            notes.append(f"no rows of {named_ranks(missing)}: the figures are for the other {self.ranks:,}")
        return notes

    @property
    def summary(self) -> str:
        pct = self.figures.imbalance_pct
        imbalance = "" if pct is None or self.ranks == 1 else f", imbalance {pct:.1f}%"
        return f"{plural(self.ranks, 'rank')}, {plural(self.batches, 'batch', 'batches')}{imbalance}"

    def breakdown_table(self) -> list[list[str]]:
        """A heading, then Actual and Best."""
        figures = self.figures
        speeds = ["samples/s", "per rank"] if figures.samples else []
        rows = [["ms/sample" if figures.samples else "seconds", *PARTS, *speeds]]
        for label, own in (("Actual", figures.actual), ("Best", figures.best))[: self.ranks]:
            values = [(own.ms_per_sample or own.seconds)[part] for part in PARTS]
            rows.append([label, *map(number, [*values, own.tps, own.ntps][: len(rows[0]) - 1])])
        return rows

    @property
    def totals(self) -> list[str]:
        figures = self.figures
        lines = [
            f"work: {number(figures.work_min_s)} s at least, {number(figures.work_max_s)} s at most",
            f"sync: {number(figures.sync_min_s)} s at least, {number(figures.sync_max_s)} s at most",
        ]
        if figures.allreduce_bytes:
            rate = f", {size(figures.allreduce_bytes_per_s)}/s" if figures.allreduce_bytes_per_s else ""
            each = size(figures.allreduce_bytes_per_batch)
            lines.append(f"all-reduce: {size(figures.allreduce_bytes)}, {each} a batch{rate}")
        return lines

    def document(self) -> dict[str, object]:
        layout, figures, verdict = self.layout, self.figures, self.verdict
        ppn = layout.ppn or (self.ranks // layout.nodes if layout.nodes and self.ranks % layout.nodes == 0 else None)
        nodes = layout.nodes or (self.ranks // ppn if ppn and self.ranks % ppn == 0 else None)
        return {
            "name": layout.name,
            "arch": layout.arch,
            "nodes": nodes,
            "ppn": ppn,
            "ranks": self.ranks,
            "batch": layout.batch,
            "batches": self.batches,
            "incomplete_batches": self.table.incomplete_batches,
            **to_json(figures),
            "actual": _document(figures.actual),
            "best": _document(figures.best),
            "stragglers": [
                {**to_json(one), "phase": one.phase, "verdict": _describe(one)} for one in verdict.stragglers
            ],
            "cause": verdict.cause,
            "gain_pct": verdict.gain_pct,
            "length_r": verdict.length_r,
            "verdict": self.sentences[0],
            "judged_batches": self.judged,
            "missing_ranks": self.missing_ranks,
            **to_json(self.table.skipped),
        }


def analyse(table: Table, layout: Layout, last: int | None = None) -> Imbalance:
    """The verdict is about the `last` batches; by default the recent ones.

    Raises InputError where the rows and the layout disagree, and NoBatches.
    """
    _check(table, layout)
    work, sync = summed(table, WORK), summed(table, SYNC)
    figures = compute(table, work, sync, layout.samples_in(len(table.seqnos), len(table.ranks)))
    count = min(len(table.seqnos), last or _recent(table.seqnos))
    recent = replace(table, seqnos=table.seqnos[-count:], values=table.values[:, :, -count:])
    return Imbalance(
        layout, table, work, sync, figures, judge(recent, work[:, -count:], sync[:, -count:], layout), count
    )


def _recent(seqnos: Array) -> int:
    gaps = np.diff(seqnos[-RECENT_BATCHES:])
    breaks = np.flatnonzero(gaps > _BREAK * (np.median(gaps) if len(gaps) else 0))
    return len(gaps) - int(breaks[-1]) if len(breaks) else RECENT_BATCHES


def _check(table: Table, layout: Layout) -> None:
    found, name = len(table.ranks), layout.name
    if not found:
        raise NoBatches(f"{name} has no trace rows. A job writes them after its first batch, under `run --trace`.")
    if layout.ranks and found > layout.ranks:
        raise InputError(
            f"{name} should have {plural(layout.ranks, 'rank')}, but has rows of {found:,}. Remove the files of other "
            f"runs, or give --ranks {found}."
        )
    if layout.ranks and found < layout.ranks:
        missing = sorted(set(range(min(layout.ranks, found + 10_000))) - set(table.ranks.tolist()))
        raise NoBatches(
            f"{name} should have {layout.ranks:,} ranks, but is missing {named_ranks(missing)}, so no batch is "
            f"complete. Add the missing Trace.* files, or give --ranks {found} for the figures of those that are there."
        )
    if not len(table.seqnos):
        raise NoBatches(f"In {name}, no batch has a row of all {found:,} ranks. Check that the files are of one run.")


def named_ranks(ranks: list[int]) -> str:
    folded = fold_numbers(ranks)
    return f"rank{'s' * (len(ranks) > 1)} {folded if len(folded) < 60 else folded[:50].rpartition(',')[0] + ',...'}"


def _describe(straggler: Straggler) -> str:
    host = f" on {straggler.host}" if straggler.host else ""
    slower = " and ".join(f"{_how_much(pct)} slower in {phase}" for phase, pct in straggler.phases.items())
    return f"rank {straggler.rank}{host} is {slower}; without that the run is {straggler.gain_pct:.0f}% faster"


def _how_much(pct: float | None) -> str:
    return "far" if pct is None else f"{pct:.0f}%" if pct < 400 else f"{1 + pct / 100:,.0f}x"


def _describe_all(verdict: Verdict) -> str:
    ranks = named_ranks([straggler.rank for straggler in verdict.stragglers])
    hosts = fold(dict.fromkeys(straggler.host for straggler in verdict.stragglers if straggler.host))
    phases = " and ".join(dict.fromkeys(straggler.phase for straggler in verdict.stragglers))
    where = f" on {hosts}" if 0 < len(hosts) < 60 else ""
    return f"{ranks}{where} are slow in {phases}; with all of them mended the run is {verdict.gain_pct:.0f}% faster"


def _document(breakdown: Breakdown) -> dict[str, object]:
    per_sample = breakdown.ms_per_sample or dict.fromkeys(PARTS)
    return {"tps": breakdown.tps, "ntps": breakdown.ntps, **per_sample, "total_s": breakdown.total_s}
