"""From what a user typed, on a command line or in a form, to a sweep's trials. All is checked; nothing is started."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace

from rankwatch.errors import InputError
from rankwatch.job.demo import demo_job
from rankwatch.job.job import Job
from rankwatch.job.options import Options, make_job
from rankwatch.profiles import benchmarks
from rankwatch.profiles.catalog import load_profile
from rankwatch.profiles.workloads.bench_flags import BANDWIDTH, DEVICE, SPARSE, Flag, as_arguments, whole
from rankwatch.structs import replace
from rankwatch.text import plural
from rankwatch.workflows.benchmarks.scaling import Point, points
from rankwatch.workflows.sweeps.store import JobChanges, SweepKind, SweepPlan, Trial

SCALE = (
    Flag("worker-count", "", "use the first N hosts (default: all)", whole(1, 10**5)),
    Flag("gpu-count", "", "devices per host (default: the hosts' slots, else 1)", whole(1, 1024)),
    Flag("repeat", "1", "runs per point, for a median and a spread", whole(1, 100)),
    DEVICE,
    Flag("out", "benchmark", "the folder for the results; an earlier sweep's is moved aside"),
)
POINT_TIMEOUT_S = 600
_SERVERS_PER_HOST = 2
_DEMO_NETWORKS = ["mlp:1024:28", "lenet:32:28"]


def plan_scale(options: Options, networks: Sequence[str], values: Mapping[str, object]) -> SweepPlan:
    """`options` are a job's, checked, with the user's command if there is one. `values` are those of SCALE."""
    if bool(networks) == bool(options.get("command")):
        raise InputError("Give either --networks NAME:BATCH:SIZE, such as alexnet:512:224, or a command after `--`.")
    if networks and "profile" in options:
        raise InputError("--profile is for a command of your own. Leave it out with --networks.")
    return _scale(make_job(options, workload="bench_scale.py" if networks else None), networks, values)


def plan_demo(options: Options, framework: str | None = None) -> SweepPlan:
    """Two small networks on CPUs; without MXNet, the demo's PyTorch program."""
    one_thread = {"env": ["OMP_NUM_THREADS=1", *options.get("env", [])]}
    job = demo_job(options | one_thread, POINT_TIMEOUT_S, framework=framework)
    networks = _DEMO_NETWORKS if job.profile == "mxnet" else []
    job = replace(job, workload="bench_scale.py" if networks else job.workload, snapshot_dir=None, servers_per_host=1)
    plan = _scale(job, networks, {"gpu_count": 4 if len(job.hosts) == 1 else 2, "device": "cpu"})
    here = f"this machine's {plural(os.cpu_count() or 1, 'core')}" if job.hosts[0].is_local else "each host's cores"
    paced = "" if networks else " and pause between steps"
    return replace(plan, out=None, note=f"The workers share {here}{paced}, so this says nothing of a cluster.")


def _scale(job: Job, networks: Sequence[str], values: Mapping[str, object]) -> SweepPlan:
    settings = benchmarks.read_settings(SCALE, values)
    if (settings.worker_count or 0) > len(job.hosts):
        there = plural(len(job.hosts), "host")
        raise InputError(f"--worker_count is {settings.worker_count}, with only {there} given. Lower it, or add hosts.")
    hosts = job.hosts[: settings.worker_count]
    job = replace(
        job,
        hosts=hosts,
        timeout=job.timeout or POINT_TIMEOUT_S,
        servers_per_host=_SERVERS_PER_HOST if job.servers_per_host is None else job.servers_per_host,
    )
    steps = points(len(hosts), settings.gpu_count or min(host.slots or 1 for host in hosts))
    if networks:
        parsed = benchmarks.parse_networks(networks, _symbols(job, " ".join(networks)))
        trials = [_network_trial(network, point, settings.device) for network in parsed for point in steps]
        name = job.name or " ".join(network.name for network in parsed)
    else:
        name = job.title
        trials = [_command_trial(job, point) for point in steps]
    repeated = [trial for trial in trials for _ in range(settings.repeat)]
    out = os.path.abspath(os.path.expanduser(settings.out))
    return SweepPlan(SweepKind.SCALE, name, job, repeated, out, vars(settings))


def _network_trial(network: benchmarks.Network, point: Point, device: str) -> Trial:
    command = benchmarks.scale_arguments(network, point.per_host, point.kvstore, device)
    name = f"{network.name}_{point.devices}"
    changes = JobChanges(name=name, command=command, profile=benchmarks.profile_for(point.kvstore), per_host=1)
    return Trial(network.name, point.nodes, changes, point.per_host, network.batch)


def _command_trial(job: Job, point: Point) -> Trial:
    drives_all_devices = (launch := load_profile(job.profile).launch) and launch.scheduler
    workers = 1 if drives_all_devices else point.per_host
    changes = JobChanges(name=f"{job.title}_{point.devices}", command=point.fill(job.command), per_host=workers)
    return Trial(job.title, point.nodes, changes, point.per_host)


def plan_bandwidth(options: Options, values: Mapping[str, object]) -> SweepPlan:
    job = make_job({"per_host": 1} | options, workload="bench_bandwidth.py")
    settings = benchmarks.bandwidth_settings(values, _symbols(job, str(values.get("network") or "")))
    command, profile = as_arguments(BANDWIDTH, settings), benchmarks.profile_for(settings.kv_store)
    changes = JobChanges(name=job.name or "bandwidth", command=command, profile=profile)
    trial = Trial("bandwidth", len(job.hosts), changes)
    name = job.name or f"{settings.network} {settings.kv_store}"
    return SweepPlan(SweepKind.BANDWIDTH, name, job, [trial], settings=vars(settings))


def plan_sparse(options: Options, values: Mapping[str, object]) -> SweepPlan:
    """`values` may have `breakdown`, and `out` for the profiler's files."""
    job = make_job({"per_host": 1} | options, workload="bench_sparse.py")
    settings = benchmarks.sparse_settings(values)

    def trial(part: str, own: SimpleNamespace) -> Trial:
        command = as_arguments(SPARSE, own)
        name = (job.name or "sparse") + ("" if part == "whole" else f"_{part}")
        changes = JobChanges(name=name, command=command, profile=benchmarks.profile_for(own.kvstore))
        return Trial(part, len(job.hosts), changes)

    is_broken_down = values.get("breakdown")
    parts = benchmarks.breakdown_settings(settings) if is_broken_down else {settings.measure_only or "whole": settings}
    name = job.name or f"{os.path.basename(settings.dataset)} {settings.kvstore or ''}".strip()
    out = os.path.abspath(os.path.expanduser(str(values.get("out") or ".")))
    return SweepPlan(SweepKind.SPARSE, name, job, [trial(*part) for part in parts.items()], out, vars(settings))


def _symbols(job: Job, typed: str) -> list[str]:
    """The networks in the working folder's symbols/. Where only the hosts have that folder, they are the judges."""
    folder = Path(job.origin, os.path.expanduser(job.cwd or job.sync or ""))
    return [path.stem for path in folder.glob("symbols/*.py")] if folder.is_dir() else re.split(r"[\s,:]+", typed)
