"""What is true of a part's processes now. All ages are on this node's monotonic clock."""

import contextlib
import os
import time

from . import gpu_use, process_tree, procs, ranks
from .light import Dict, List, Optional, Tuple, shapes
from .part import Part, size_of
from .procs import Process

# A file that grows during a silence is taken for a snapshot being saved, unless it is a record of some kind.
_RECORDS = (".log", ".txt", ".out", ".err", ".csv", ".json", ".jsonl", ".wandb", ".probe")
_QUIET_S = 2
NEW_CHILDREN_S = 2.5
_FULL_DISK, _LOW_DISK = (16 << 20, 0.01), (10 << 30, 0.03)  # free bytes, and free share
_MAX_SNAPSHOT_FILES = 5000

# The bytes of stack dumps that we made each pid write, which are no sign of life.
dumped: Dict[int, int] = {}


class Meter:
    """CPU and I/O of a process tree between two looks."""

    def __init__(self) -> None:
        self.io = 0
        self._at: Optional[float] = None
        self._last: Dict[int, Tuple[float, int]] = {}

    def read(self, tree: List[Process], logged: int = 0) -> Dict[str, object]:
        """`logged` is how much the tree's log has grown, which does not count as I/O."""
        now = time.monotonic()
        counts = {p.pid: (p.cpu_s, (procs.io_bytes(p.pid) or 0) - dumped.get(p.pid, 0)) for p in tree}
        cpu_pct = io_rate = None
        if self._at is not None and now > self._at:
            before = [self._last.get(pid, (0, 0)) for pid in counts]
            cpu_s = sum(max(0, new[0] - old[0]) for new, old in zip(counts.values(), before))
            moved = max(0, sum(new[1] - old[1] for new, old in zip(counts.values(), before)) - logged)
            self.io += moved
            cpu_pct, io_rate = round(100 * cpu_s / (now - self._at), 1), round(moved / (now - self._at))
        self._at, self._last = now, counts
        # Behind a wrapper script, the trainer is the one that has worked most.
        main = max(reversed(tree), key=lambda process: process.cpu_s)
        return {
            "state": "stopped" if tree[0].state == "T" else "running",
            "os_state": "T" if tree[0].state == "T" else main.state,
            "stopped_child": next((p.pid for p in tree[1:] if p.state == "T"), None),
            "wchan": procs.wait_channel(main.pid),
            "cpu_pct": cpu_pct,
            "rss": sum(process.rss for process in tree),
            "io": self.io,
            "io_rate": io_rate,
        }


class Observer:
    def __init__(self, part: Part) -> None:
        self.part = part
        self._boot_id = procs.boot_id()
        self._meters: Dict[str, Meter] = {}
        self._growth: Dict[str, Tuple[int, float]] = {}
        self._metered_size: Dict[str, int] = {}
        self._file_sizes: Dict[str, int] = {}
        self._saves = 0

    def note_size(self, key: str, size: int) -> None:
        if key in self._growth and self._growth[key][0] != size:
            self._growth[key] = (size, time.monotonic())

    def facts(self) -> shapes.Facts:
        state = self.part.state()
        facts: shapes.Facts = {"marks": self.part.marks(), "started": False, "processes": {}}
        if not state:
            return facts
        rebooted = state["boot_id"] != self._boot_id
        keeper = None if rebooted else procs.find(**state["keeper"])
        if not keeper:
            state = self.part.state() or state  # It may have recorded the last exit since we read.
        facts.update({"started": not state.get("launching"), "rebooted": rebooted, "keeper": keeper is not None})
        facts["age_s"] = None if rebooted else time.monotonic() - state["began"]
        records = ranks.records(self.part, state)
        superseded = ranks.superseded(records)
        facts["clock"] = None if rebooted else time.monotonic()
        live = {k: procs.find(r["pid"], r["started"]) for k, r in records.items() if "ended" not in r and not rebooted}
        roots = {key: process for key, process in live.items() if process}
        trees = dict(zip(roots, process_tree.trees(list(roots.values()), NEW_CHILDREN_S, apart=True) if roots else []))
        silent_s: Dict[str, float] = {}
        for key, record in records.items():
            size = self.part.log_size(key)
            process = facts["processes"][key] = {"pid": record["pid"], "size": size, "state": "running"}
            if "claim" in record:
                process.update(claim=record["claim"], is_superseded=key in superseded)
            if not rebooted:
                process["silent_s"] = silent_s[key] = round(self._silence(key, size, record, state["looked"]), 2)
            if key in trees:
                logged = max(0, size - self._metered_size.get(key, size))
                self._metered_size[key] = size
                process.update(self._meters.setdefault(key, Meter()).read(trees[key], logged))
                process.update(gpu_use.of_processes([member.pid for member in trees[key]]))
            elif "ended" in record:
                process.update(state="exited", exit_code=record["exit_code"], ended_by=record["ended_by"])
                process["ended_ago"] = None if rebooted else time.monotonic() - record["ended"]
            elif not keeper or "is_found" in record:
                process.update(state="exited", ended_by=[] if rebooted else self.part.marks(key) + facts["marks"])
        quiet = any(silent_s[key] > _QUIET_S for key in trees if "worker" in key)
        self._look_for_saves([p for tree in trees.values() for p in tree] if quiet else [], state)
        folders = (self.part.folder, state["cwd"])
        is_full, is_low = _lacks(folders, *_FULL_DISK), _lacks(folders, *_LOW_DISK)
        return {**facts, "saves": self._saves, "disk_full": is_full, "disk_low": is_low}

    def _silence(self, key: str, size: int, record: shapes.Record, keeper_looked: float) -> float:
        if key not in self._growth and "is_found" in record:
            self._growth[key] = (size, self._grew(key, record["claim"]["at"]))
        elif key not in self._growth:
            self._growth[key] = (size, record["grew"] if size == record["size"] else self._grew(key, keeper_looked))
        self.note_size(key, size)
        return time.monotonic() - self._growth[key][1]

    def _grew(self, key: str, not_before: float) -> float:
        """When a log last grew, by its date. Clocks jump, so that counts only since the keeper last looked."""
        try:
            age = time.time() - os.stat(self.part.path(key + ".log")).st_mtime
        except OSError:
            age = 0
        return max(not_before, time.monotonic() - max(0, age))

    def _look_for_saves(self, processes: List[Process], state: shapes.State) -> None:
        """Count each look at which a file that may be a snapshot has grown."""
        paths = {path for process in processes for path in procs.open_files(process.pid).values()}
        folder = state.get("snapshot_dir")
        if processes and folder:
            paths.update(_files_under(os.path.join(state["cwd"], os.path.expanduser(folder))))
        sizes = {path: size_of(path) for path in paths if self._may_be_snapshot(path)}
        if any(size > self._file_sizes.get(path, size) for path, size in sizes.items()):
            self._saves += 1
        self._file_sizes = sizes

    def _may_be_snapshot(self, path: str) -> bool:
        elsewhere = ("/dev/", "/proc/", "/sys/", self.part.path("probe"))
        return not (path.endswith(_RECORDS) or "tfevents" in path or path.startswith(elsewhere))


def _files_under(folder: str) -> List[str]:
    paths: List[str] = []
    for parent, _, names in os.walk(folder):
        paths += [os.path.join(parent, name) for name in names]
        if len(paths) > _MAX_SNAPSHOT_FILES:
            break
    return paths


def _lacks(folders: Tuple[str, ...], room: int, share: float) -> bool:
    """Whether one of the folders' disks has less free than both of these."""
    for folder in folders:
        with contextlib.suppress(OSError):
            disk = os.statvfs(folder)
            if disk.f_bavail * disk.f_frsize < min(room, share * disk.f_blocks * disk.f_frsize):
                return True
    return False


def measure(part: shapes.Part, seconds: float = 0.3) -> shapes.Facts:
    """The facts, with rates taken over a short wait."""
    observer = Observer(Part(**part))
    observer.facts()
    time.sleep(seconds)
    return observer.facts()
