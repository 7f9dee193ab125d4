"""A stored job as options again: to run it once more, to fill a form, or to show how jobs differ."""

import os
import shlex
from collections.abc import Sequence

from msgspec.structs import asdict

from rankwatch.hosts.write import to_spec
from rankwatch.job.job import Job
from rankwatch.job.options import OPTIONS, Options, make_job, merge
from rankwatch.structs import replace

_SECRET = ("notify_url",)


def options_of(job: Job) -> dict[str, object]:
    """Those that are not at their defaults. Secrets are left out."""
    plain = Job([], [])
    options = {name: value for name, value in asdict(job).items() if name in OPTIONS and value != getattr(plain, name)}
    for name in options.keys() & {"hosts", "spare"}:
        options[name] = to_spec(getattr(job, name))
    if job.slurm is not None:
        del options["hosts"]
    if job.env:
        options["env"] = [f"{name}={value}" for name, value in job.env.items()]
    return {name: value for name, value in options.items() if name not in _SECRET}


def options_as_text(job: Job) -> dict[str, str | bool]:
    """As they would be typed. An option that repeats has one value a line."""

    def typed(name: str, value: object) -> str | bool:
        if isinstance(value, list):
            return "\n".join(value) if OPTIONS[name].repeats else shlex.join(value)
        return value if isinstance(value, bool) else f"{value:.12g}" if isinstance(value, float) else str(value)

    return {name: typed(name, value) for name, value in options_of(job).items()}


def like(earlier: Job, options: Options) -> Job:
    """The job for checked options, with the earlier one's secrets and program, and as if given where that was."""
    job = make_job(options, workload=earlier.workload, own_folder=earlier.own_folder)
    kept = {name: value for name, value in earlier.private_env.items() if name not in job.env}
    return replace(
        job,
        private_env=kept | job.private_env,
        notify_url=job.notify_url or earlier.notify_url,
        origin=earlier.origin,
        ssh_config=earlier.ssh_config or job.ssh_config,
        local_env=earlier.local_env,
    )


def changed(earlier: Job, changes: Options, more_arguments: Sequence[str]) -> Job:
    options = options_of(earlier) | {"command": [*earlier.command, *more_arguments]}
    if earlier.slurm_job and earlier.slurm_job != os.environ.get("SLURM_JOB_ID", earlier.slurm_job):
        del options["hosts"]  # They were another allocation's.
    return like(earlier, merge(options, changes))


def differences(jobs: Sequence[Job]) -> list[str]:
    """For each job, the arguments and options that not all of them share."""
    settings = [_settings(job) for job in jobs]
    shared = set.intersection(*map(set, settings))
    return [" ".join(setting for setting in own if setting not in shared) for own in settings]


def _settings(job: Job) -> list[str]:
    """A flag of the command stays together with its value."""
    words: list[str] = []
    for word in map(shlex.quote, [*filter(None, [job.workload]), *job.command]):
        if words and words[-1].startswith("-") and " " not in words[-1] and not word.startswith("--"):
            words[-1] += f" {word}"
        else:
            words.append(word)
    for name, value in options_as_text(job).items():
        if name not in ("command", "name"):
            words += [name] if isinstance(value, bool) else [f"{name}={line}" for line in value.splitlines()]
    return words
