"""What a rank adds to its stacks when it is asked: its collectives, from PyTorch's flight recorder, and its loops.

This runs on the probe's thread, so it imports nothing: PyTorch has already loaded all that it uses.
"""

import os
import sys

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    from types import CodeType, FrameType, ModuleType
    from typing import Any, Dict, List, Optional, Tuple

    Document = Dict[str, Any]

_RECORDERS = ("_dump_fr_trace_json", "_dump_nccl_trace_json")  # gloo's and NCCL's: each has its own buffer
_CALL_FIELDS = ("process_group", "pg_id", "profiling_name", "input_sizes", "input_dtypes", "is_p2p")
_FIELDS = (*_CALL_FIELDS, "collective_seq_id", "p2p_seq_id", "op_id", "state", "retired", "time_created_ns")
_BEFORE, _AFTER = 56, 64  # entries around the first unfinished one
_MAX_TENSORS = 8
_STANDSTILL_S = 0.05
_entries: "Dict[str, Tuple[Document, List[Document]]]" = {}  # by recorder: its counts, and its entries at those
_loops: "Dict[CodeType, List[Tuple[int, int, int, int]]]" = {}


def turn_recorder_on() -> None:
    """Older releases record nothing unless told to. The variable's old name would put a warning in each log."""
    if "TORCH_NCCL_TRACE_BUFFER_SIZE" not in os.environ:
        os.environ.setdefault("TORCH_FR_BUFFER_SIZE", "2000")


def exchange_in(frames: "List[FrameType]") -> "Optional[Document]":
    """The send or recv that a thread is in, which gloo does not record. `frames` has the innermost first."""
    try:
        c10d = sys.modules["torch.distributed.distributed_c10d"]
        frame = next(frame for frame in frames if frame.f_globals is vars(c10d))
        op = frame.f_code.co_name
        name, given = {"send": "dst", "recv": "src"}[op], frame.f_locals
        if given[name] is not None:
            return {"op": op, "peer": int(given[name])}
        ranks = c10d._world.pg_group_ranks[given["group"] or c10d._world.default_pg]
        return {"op": op, "peer": next(rank for rank in ranks if ranks[rank] == given["group_" + name])}
    except Exception:
        return None  # It is in neither, or takes from any rank.


def describe(exchange: "Optional[Document]") -> str:
    """One line, or nothing for a process that is in no process group."""
    try:
        c10d = sys.modules.get("torch.distributed.distributed_c10d")
        if not c10d or not c10d.is_initialized():
            return ""
        world, native = c10d._world, sys.modules["torch"]._C._distributed_c10d
        # Gloo's recorder leaves out its groups' ranks.
        groups = {
            name: {"ranks": str(list(world.pg_group_ranks[group]))} for group, name in list(world.pg_names.items())
        }
        dumps = [dict(_dump(native, name), pg_config=groups) for name in _RECORDERS if hasattr(native, name)]
        report = {"rank": c10d.get_rank(), "dumps": dumps, "exchange": exchange}
        return "Collectives: {}\n".format(sys.modules["json"].dumps(report))
    except Exception:
        return ""  # These are PyTorch's private names, and the stacks are still of use without them.


def _dump(native: "ModuleType", recorder: str) -> "Document":
    """The counts cost next to nothing. The entries hold the GIL for longer, so they are read only in a standstill."""

    def read(with_entries: bool) -> "Document":
        document: Document = sys.modules["json"].loads(getattr(native, recorder)(with_entries, False))
        return document

    counts = read(False).get("pg_status") or {}
    if not any(group["last_enqueued_collective"] != group["last_completed_collective"] for group in counts.values()):
        return {"version": "", "pg_status": counts}
    if recorder not in _entries or _entries[recorder][0] != counts:
        pause = sys.modules["_thread"].allocate_lock()  # gevent replaces time.sleep.
        pause.acquire()
        pause.acquire(timeout=_STANDSTILL_S)
        later = read(False)["pg_status"]
        if later != counts:
            return {"version": "", "pg_status": later}
        _entries[recorder] = counts, _telling(read(True).get("entries", []))
    return {"version": "", "pg_status": counts, "entries": _entries[recorder][1]}


def _telling(entries: "List[Document]") -> "List[Document]":
    """The entries around the first unfinished one, and each group's last."""
    last, last_done = {}, {}
    for at, entry in enumerate(entries):
        last[entry["pg_id"]] = at
        if entry["state"] == "completed" or (entry["retired"] and entry["profiling_name"].startswith("gloo:")):
            last_done[entry["pg_id"]] = at
    unfinished = (at for at, entry in enumerate(entries) if at > last_done.get(entry["pg_id"], -1))
    first = next(unfinished, len(entries))
    kept = sorted({*range(max(0, first - _BEFORE), min(len(entries), first + _AFTER)), *last.values()})
    return [
        {
            name: value[:_MAX_TENSORS] if isinstance(value, list) else value
            for name, value in entries[at].items()
            if name in _FIELDS
        }
        for at in kept
    ]


def loops_around(frame: "FrameType") -> "List[Tuple[int, int]]":
    """The first and last line of each `for` loop that a frame is in. They show a rank that has left one early."""
    if "torch.distributed" not in sys.modules:
        return []
    try:
        if frame.f_code not in _loops:
            _loops[frame.f_code] = _loops_in(frame.f_code)
    except Exception:
        return []
    return [(first, last) for start, end, first, last in _loops[frame.f_code] if start <= frame.f_lasti < end]


def _loops_in(code: "CodeType") -> "List[Tuple[int, int, int, int]]":
    """Each loop's offsets, and then its lines."""
    dis, loops = sys.modules["dis"], []
    if dis.opmap["FOR_ITER"] not in code.co_code[::2]:
        return []
    starts = [(offset, line) for offset, line in dis.findlinestarts(code) if line]
    for instruction in dis.get_instructions(code):
        if instruction.opname == "FOR_ITER":
            start, end = instruction.offset, instruction.argval
            lines = [line for offset, line in starts if offset <= start][-1:]
            lines += [line for offset, line in starts if start < offset < end]
            loops.append((start, end, min(lines), max(lines)))
    return loops
