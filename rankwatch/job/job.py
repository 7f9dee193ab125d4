"""What the user asked for."""

import os
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from rankwatch import settings
from rankwatch.backends.transports import kinds
from rankwatch.hosts.host import Host

_INTERPRETERS = ("python", "torchrun", "bash", "sh", "env")
_STALL_RESTARTS = 3
DEFAULT_TRANSPORT = kinds.DEFAULT


class Job(Struct, frozen=True):
    """The options of `run` are described in options.py."""

    command: list[str]
    hosts: list[Host]
    name: str = ""
    profile: str = "plain"
    per_host: int | None = None
    servers_per_host: int | None = None
    cwd: str | None = None
    env: dict[str, str] = {}
    setup: str | None = None
    conda: str | None = None
    python: str | None = None
    gpus: str | None = None
    sync: str | None = None
    timeout: float | None = None
    grace: float = 10
    stall_after: float | None = None
    on_stall: Literal["warn", "kill", "restart"] = "warn"
    restarts: int | None = None
    spare: list[Host] = []
    snapshot_dir: str | None = None
    resume_args: list[str] | None = None
    resumes_itself: bool = False
    notify: list[str] | None = None
    notify_url: list[str] = []
    pattern: list[str] = []
    metrics: list[str] = []
    trace: bool = False
    no_stacks: bool = False
    no_probe: bool = False
    address: str | None = None
    port: int | None = None
    transport: str = DEFAULT_TRANSPORT
    slurm: list[str] | None = None
    """With it, `hosts` are only stand-ins for those of an allocation."""
    wait: bool = False

    private_env: dict[str, str] = {}
    """From `--env NAME` and `--env-file`. Never shown."""
    workload: str | None = None
    """A file of profiles/workloads to run, with `command` as its arguments."""
    own_folder: bool = False
    """Work in a folder that belongs to the run, as with `--sync`."""
    tags: dict[str, object] = {}
    """What the run is part of, for the sweep or experiment that made it."""

    # Where the job was given, so that a restart from another terminal launches the same thing.
    origin: str = field(default_factory=os.getcwd)
    ssh_config: str | None = field(default_factory=settings.ssh_config)
    slurm_job: str | None = field(default_factory=lambda: os.environ.get("SLURM_JOB_ID"))
    local_env: dict[str, str] = field(default_factory=lambda: _search_paths())

    def __repr__(self) -> str:
        return f"<Job {self.title}>"  # Its variables and notice URLs may be secrets.

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("title", self.title)]

    @property
    def title(self) -> str:
        """The name; by default, that of the script."""
        if self.name:
            return self.name
        given = [self.workload] if self.workload else self.command
        is_inline = "-c" in given[1:2]  # Its last slash is no folder's.
        words = [os.path.basename(word) for word in (given[:1] if is_inline else given)]
        script = next((word for word in words if word.endswith((".py", ".sh"))), None)
        program = next((word for word in words if not word.startswith(("-", *_INTERPRETERS))), words[0])
        return os.path.splitext(script or (program if program.replace("-", "_").isidentifier() else words[0]))[0][:40]

    @property
    def restarts_allowed(self) -> int:
        if self.restarts is not None:
            return self.restarts
        return _STALL_RESTARTS if self.on_stall == "restart" else len(self.spare)

    @property
    def uses_queue(self) -> bool:
        return self.wait or self.slurm is not None

    @property
    def has_policy(self) -> bool:
        """Whether something that was asked for needs a supervisor that is awake."""
        return bool(
            self.restarts_allowed or self.on_stall != "warn" or self.notify or self.notify_url or self.uses_queue
        )


def in_batch_script(environ: Mapping[str, str]) -> bool:
    """Whether a scheduler ends everything here once this script ends."""
    return environ.get("ENVIRONMENT") == "BATCH" and ("SLURM_JOB_ID" in environ or "PBS_JOBID" in environ)


def _search_paths() -> dict[str, str]:
    names = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_VISIBLE_DEVICES")
    return {name: os.environ[name] for name in names if name in os.environ}
