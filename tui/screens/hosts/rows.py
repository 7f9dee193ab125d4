"""How a host looks: its row in the table, and its details."""

from collections.abc import Callable

from msgspec import Struct
from rich.text import Text

from rankwatch import text
from rankwatch.api.hosts import Failure, Gpu, Vitals
from rankwatch.hosts.host import Host
from rankwatch.tui.theme import state_mark
from rankwatch.tui.widgets.table import Column

_HOT_C = 85
_LOW_DISK = 1 << 30
_BARS = "▁▂▃▄▅▆"  # Taller ones would run into the row above.
_GAUGE = 10
_SHORT = {"login refused": "refused", "unknown host key": "unknown key", "changed host key": "changed key"}


class HostRow(Struct, frozen=True):
    host: Host
    disabled: bool = False
    vitals: Vitals | None = None  # the last that were read, also after a failure
    failure: Failure | None = None
    age_s: float | None = None

    @property
    def live(self) -> Vitals | None:
        return None if self.failure or self.disabled else self.vitals


def _state(row: HostRow) -> Text:
    if row.disabled:
        return state_mark("skipped", "disabled")
    if row.failure:
        cause = row.failure.cause
        return state_mark("unreachable" if cause == "unreachable" else "failed", _SHORT.get(cause, cause))
    return state_mark("running", "up") if row.vitals else state_mark("starting", "logging in")


def _figure(
    title: str, width: int, cell: Callable[[Vitals], Text | str], sort: Callable[[Vitals], float | None], drop: int = 0
) -> Column[HostRow]:
    def shown(row: HostRow) -> Text | str:
        return cell(row.live) if row.live else Text("-", "muted")

    return Column(title, shown, width, right=True, drop=drop, sort=lambda row: sort(row.live) if row.live else None)


def _latency(vitals: Vitals) -> str:
    return f"{vitals.latency_s * 1000:.0f}ms" if vitals.latency_s >= 0.001 else "<1ms"


def _load(vitals: Vitals) -> Text:
    if vitals.load is None:
        return Text("-", "muted")
    is_high = vitals.cpus is not None and vitals.load > vitals.cpus
    return Text(f"{vitals.load:.{1 if vitals.load < 99 else 0}f}/{vitals.cpus or '?'}", "warn" if is_high else "")


def _share(used: int | None, total: int | None) -> str:
    return "-" if used is None and total is None else f"{text.size(used)}/{text.size(total)}"


def _disk(vitals: Vitals) -> Text:
    return Text(
        text.size(vitals.disk_free), "warn" if vitals.disk_free is not None and vitals.disk_free < _LOW_DISK else ""
    )


def _gpu_bars(vitals: Vitals) -> Text:
    if not vitals.gpus:
        return Text("unknown", "warn") if vitals.gpu_problem else Text("-", "muted")
    # More than fit are shown in equal groups, each by its busiest.
    step = -(-len(vitals.gpus) // 8)
    uses = [_most([gpu.use_pct for gpu in vitals.gpus[at : at + step]]) for at in range(0, len(vitals.gpus), step)]
    bars = "".join("?" if use is None else _BARS[min(5, (use + 19) // 20)] for use in uses)
    return Text.assemble((bars, "accent"), f" {text.percent(_gpu_use(vitals)):>4}")


def _gpu_use(vitals: Vitals) -> int | None:
    total = _total(vitals, lambda gpu: gpu.use_pct)
    return None if total is None else round(total / len(vitals.gpus or ()))


def _most(values: list[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _total(vitals: Vitals, value: Callable[[Gpu], int | None]) -> int | None:
    known = [figure for figure in map(value, vitals.gpus or ()) if figure is not None]
    return sum(known) if known and len(known) == len(vitals.gpus or ()) else None


def _gpu_used(vitals: Vitals) -> int | None:
    return _total(vitals, lambda gpu: gpu.memory_used)


def _gpu_memory(vitals: Vitals) -> str:
    return _share(_gpu_used(vitals), _total(vitals, lambda gpu: gpu.memory_total))


def _hottest(vitals: Vitals) -> int | None:
    return _most([gpu.temperature for gpu in vitals.gpus or ()])


def _heat(degrees: int | None) -> Text:
    return Text("-", "muted") if degrees is None else Text(f"{degrees}C", "warn" if degrees >= _HOT_C else "")


def _users(row: HostRow) -> str:
    gpus = row.live.gpus or () if row.live else ()
    return " ".join(sorted({process.user or "?" for gpu in gpus for process in gpu.processes or ()}))


def _count(number: int, style: str) -> Text:
    return Text(str(number), style if number else "muted")


def columns(rows: list[HostRow]) -> list[Column[HostRow]]:
    width = min(24, max([4, *(len(row.host.label) for row in rows)]))
    most = max([3, *(len(row.live.gpus or ()) for row in rows if row.live)])
    gpus: list[Column[HostRow]] = [
        _figure("GPU use", min(8, most) + 5, _gpu_bars, _gpu_use, drop=1),
        _figure("GPU mem", 9, _gpu_memory, _gpu_used, drop=6),
        _figure("temp", 4, lambda vitals: _heat(_hottest(vitals)), _hottest, drop=7),
    ]
    has_gpus = any(row.live and (row.live.gpus or row.live.gpu_problem) for row in rows)
    return [
        Column("host", lambda row: Text(row.host.label, "muted" if row.disabled else ""), width, sort=_by_name),
        Column("state", _state, 13, sort=lambda row: _state(row).plain),
        Column("slots", lambda row: str(row.host.slots or "-"), 5, right=True, drop=9),
        _figure("ping", 5, _latency, lambda vitals: vitals.latency_s, drop=5),
        _figure("load", 8, _load, lambda vitals: vitals.load),
        _figure("memory", 9, lambda v: _share(v.memory_used, v.memory_total), lambda v: v.memory_used, drop=3),
        _figure("disk free", 9, _disk, lambda vitals: vitals.disk_free, drop=4),
        *(gpus if has_gpus else []),
        _figure("runs", 4, lambda vitals: _count(len(vitals.runs), "good"), lambda vitals: len(vitals.runs), drop=2),
        _figure("stale", 5, lambda vitals: _count(vitals.stale, "bold warn"), lambda vitals: vitals.stale),
        *([Column("GPU users", _users, 12, flex=1, drop=8)] if has_gpus else []),
        Column(
            "",
            lambda row: Text(row.failure.detail if row.failure and not row.disabled else "", "muted"),
            24,
            flex=2,
            drop=10,
        ),
    ]


def _by_name(row: HostRow) -> tuple[int, str]:
    return len(row.host.label), row.host.label


def details(row: HostRow) -> Text:
    if row.disabled:
        return Text("Disabled: it keeps its place in the list, and no run or check uses it.", "muted")
    if row.failure:
        seen = f"\nLast answered {text.duration(row.age_s)} ago." if row.vitals else ""
        return Text.assemble((f"{row.failure.cause}: ", "bad"), row.failure.detail, (seen, "muted"))
    if not (vitals := row.vitals):
        return Text("Logging in…", "muted")
    lines = [
        _labelled(
            ping=_latency(vitals), memory=_share(vitals.memory_used, vitals.memory_total), disk_free=_disk(vitals)
        ),
        _labelled(runs=", ".join(vitals.runs) or "none", stale=_count(vitals.stale, "bold warn")),
    ]
    if vitals.gpu_problem:
        lines.append(Text(f"GPUs are unknown: {vitals.gpu_problem}", "warn"))
    if names := sorted({gpu.name or "GPU" for gpu in vitals.gpus or ()}):
        lines[1].append("  ").append_text(_labelled(GPUs=", ".join(names)))
    return Text("\n").join([*lines, *map(_gpu_line, vitals.gpus or ())])


def _labelled(**figures: Text | str) -> Text:
    return Text("  ").join(
        Text.assemble((f"{label.replace('_', ' ')} ", "muted"), value) for label, value in figures.items()
    )


def _gpu_line(gpu: Gpu) -> Text:
    full = round(_GAUGE * min(100, gpu.use_pct or 0) / 100)
    line = Text.assemble((f"{gpu.index} ", "muted"), ("━" * full, "accent"), ("─" * (_GAUGE - full), "faint"))
    line.append(f" {text.percent(gpu.use_pct):>4} {_share(gpu.memory_used, gpu.memory_total):>9} ")
    line.append_text(_heat(gpu.temperature)).append("  ")
    holders = [f"{held.user or '?'} {held.pid} {text.size(held.memory)}" for held in gpu.processes or ()]
    return line.append(", ".join(holders) or ("users unknown" if gpu.processes is None else "free"), "muted")
