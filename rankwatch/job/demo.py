"""The demo's job."""

import importlib.util
import shlex
import sys

from rankwatch.errors import InputError, RankwatchError
from rankwatch.job import values
from rankwatch.job.job import Job
from rankwatch.job.options import Options, make_job
from rankwatch.structs import replace

FAULTS = ("hang", "crash", "straggler")
FRAMEWORKS = ("mxnet", "torch")


def demo_job(options: Options, seconds: object = 60, fault: str | None = None, framework: str | None = None) -> Job:
    """`options` are checked ones, as for `make_job`."""
    try:
        length = values.positive_seconds(seconds)
    except ValueError as error:
        raise InputError(f"--seconds cannot be {seconds!r}: {error}.") from None
    arguments = ["--seconds", f"{length:g}", "--snapshot-dir", "snapshots", *(["--fault", fault] if fault else [])]
    installed = [name for name in FRAMEWORKS if framework in (None, name) and importlib.util.find_spec(name)]
    chosen = framework or next(iter(installed), "mxnet")
    ours = {"name": "demo", "command": arguments, "profile": chosen, "snapshot_dir": "snapshots"}
    job = make_job(
        ours | dict(options), workload=f"demo_{chosen}.py", own_folder=True, resumes_itself=chosen == "torch"
    )
    if not installed and any(host.is_local for host in job.hosts) and not (job.python or job.conda or job.setup):
        raise RankwatchError(
            f"The demo trains a real model, and needs a framework. Install one with:\n  {_install(framework)}"
        )
    return replace(job, per_host=2 if len(job.hosts) == 1 else 1, hosts=job.hosts[:2])


def _install(framework: str | None) -> str:
    has_wheel = sys.platform == "linux" and sys.version_info < (3, 13)
    wants_mxnet = framework == "mxnet" or (has_wheel and not framework)
    packages = ["mxnet==1.9.1", "numpy<2", "setuptools"] if wants_mxnet else ["torch"]
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
