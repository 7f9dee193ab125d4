"""The options of a job. One table serves the flags of `run`, the keys of a job file and the launch form."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rankwatch import files, settings
from rankwatch.backends.transports import kinds
from rankwatch.errors import InputError, did_you_mean
from rankwatch.hosts.parse import parse_spec
from rankwatch.hosts.resolve import resolve
from rankwatch.job import sbatch_options, values
from rankwatch.job.env_file import read_env_file
from rankwatch.job.job import Job
from rankwatch.job.notify_urls import check_url
from rankwatch.job.shell import check_reach
from rankwatch.profiles.catalog import load_profile
from rankwatch.profiles.log_rules import pattern_rule

Options = dict[str, Any]
"""Checked values by their options' names. Each has the type that its option's `read` gives."""


class Option(NamedTuple):
    read: Callable[[object], object]
    metavar: str | None  # None for a switch
    help: str
    repeats: bool = False


def _host_spec(value: object) -> str:
    return ",".join(values.texts(value))


def _transport(value: object) -> str:
    return kinds.checked_spec(values.command(value))


def _urls(value: object) -> list[str]:
    return [check_url(url.strip()) for url in values.texts(value)]


OPTIONS = {
    "command": Option(values.command, "COMMAND", "what each process runs"),
    "hosts": Option(_host_spec, "SPEC", "a,b or node[01-16] or user@host or @saved-list"),
    "hostfile": Option(values.text, "FILE", "one host a line"),
    "name": Option(values.text, "NAME", "what to call the run (default: the script's name)"),
    "profile": Option(values.text, "NAME", "how to launch: plain (default), mxnet, torch, mpi, caffe, or your own"),
    "per_host": Option(values.whole(1, 4096), "N", "workers on each host (default: its slots, else 1)"),
    "servers_per_host": Option(values.whole(0, 64), "N", "parameter servers on each host, where the profile has them"),
    "gpus": Option(values.gpus, "all|free|0-3", "one worker for each of these GPUs"),
    "slurm": Option(sbatch_options.read, "'SBATCH OPTIONS'", "queue it on Slurm, as in '--nodes=4 --time=24:00:00'"),
    "wait": Option(values.switch, None, "wait in line until its GPUs, or else its hosts, are free"),
    "cwd": Option(values.text, "DIR", "the working folder on the hosts (default: the current one)"),
    "sync": Option(values.text, "DIR", "copy this folder to the hosts, and work in the copy"),
    "env": Option(values.variables, "K[=V]", "set a variable; without a value, pass ours on", repeats=True),
    "env_file": Option(values.texts, "FILE", "set the variables in this file", repeats=True),
    "setup": Option(values.text, "SHELL", "shell commands to run first on each host, such as 'module load cuda'"),
    "conda": Option(values.text, "ENV", "activate this conda environment on each host"),
    "python": Option(values.text, "PATH", "the hosts' interpreter, in place of the command's `python`"),
    "timeout": Option(values.positive_seconds, "S", "end an attempt after this long, even with nobody attached"),
    "grace": Option(values.seconds, "S", "time between TERM and KILL (default 10)"),
    "stall_after": Option(values.positive_seconds, "S", "stalled after this long without progress (default: learned)"),
    "on_stall": Option(values.choice("warn", "kill", "restart"), "warn|kill|restart", "what to do about a stall"),
    "restarts": Option(values.whole(0, 100_000), "N", "restart up to N times (default 0; 3 with --on-stall restart)"),
    "spare": Option(_host_spec, "HOSTS", "replace a lost or faulty host after a failure, or with --on-stall restart"),
    "snapshot_dir": Option(values.text, "DIR", "where the job saves snapshots, if its log does not say"),
    "resume_args": Option(
        values.words, "ARGS", "added to the command on a restart, with {snapshot}, {step}, {folder}, {name}"
    ),
    "resumes_itself": Option(values.switch, None, "the job finds its own snapshot when it is started again"),
    "notify": Option(values.command, "COMMAND", "run here on each stall, failure and finish, with JSON on its input"),
    "notify_url": Option(_urls, "URL", "tell this web hook, or Apprise URL, of each incident", repeats=True),
    "pattern": Option(values.texts, "REGEX", "read more values from the log, such as 'err (?P<loss>\\S+)'", True),
    "metrics": Option(values.texts, "PATH", "a TensorBoard folder, CSV or JSON file that the job writes", True),
    "trace": Option(values.switch, None, "time the phases of each batch, to find slow ranks"),
    "no_stacks": Option(values.switch, None, "do not have Python jobs offer their stacks"),
    "no_probe": Option(values.switch, None, "put nothing of ours into the job's processes: go by their logs alone"),
    "address": Option(values.text, "ADDRESS", "how the hosts reach the first one (default: found out)"),
    "port": Option(values.whole(1, 65535), "N", "the rendezvous port (default: a free one)"),
    "transport": Option(_transport, "HOW", f"how to reach the hosts: {', '.join(kinds.KINDS)}"),
}
_RESUME_PLACEHOLDERS = ("snapshot", "folder", "name", "step", "stem", "prefix", "h5")
_SECRET = ("env", "notify_url")
_NO_JOB_OPTIONS = ("via", "via_transport")
_NOT_WITH_SLURM = ("hosts", "hostfile", "spare", "wait", "transport")
_LOCAL_PATHS = ("hostfile", "env_file", "sync", "profile")


def read_options(given: Mapping[str, object], file: Path | None = None) -> Options:
    """Check the options that flags, a form or a table of a job file give. None stands for not given."""
    options: Options = {}
    if any(spelled.lower() in ("stage", "stages") for spelled in given):
        raise InputError(f"{file} has stages, so it is for `rankwatch pipeline`.")
    for spelled, value in given.items():
        key = spelled.lower().replace("-", "_")
        place = f"{file}: {spelled}" if file else "--" + key.replace("_", "-")
        if key not in OPTIONS:
            raise InputError(f"{place} is no option of a job.{did_you_mean(key, list(OPTIONS))}")
        if value is None:
            continue
        if key == "env" and isinstance(value, dict) and (stray := next(filter(OPTIONS.get, value), None)):
            raise InputError(
                f"{file}: {stray} stands under [env], which makes it a variable. Move it above that line. "
                f'For a variable of that name, write env = ["{stray}=VALUE"].'
            )
        try:
            options[key] = OPTIONS[key].read(value)
        except ValueError as error:
            shown = "" if key in _SECRET else f" cannot be {str(value)[:80]!r}"
            raise InputError(f"{place}{shown}: {error}.") from None
        if key in _LOCAL_PATHS and (key != "profile" or options[key].lower().endswith(".toml")):
            options[key] = _from_folder(options[key], file.parent if file else Path())
    return options


def _from_folder(path: str | list[str], folder: Path) -> object:
    if isinstance(path, list):
        return [_from_folder(item, folder) for item in path]
    return os.path.abspath(folder / os.path.expanduser(path))


def read_job_file(path: Path) -> dict[str, object]:
    """A job file's TOML, unchecked."""
    return files.parse_toml(files.read_text(path, "job file"), path, "Correct it, or give a job file's path.")


def merge(*layers: Options) -> Options:
    """Checked options laid over each other. The later wins, but variables and patterns add up."""
    merged: Options = {}
    for layer in layers:
        if layer.keys() & {"hosts", "hostfile"}:
            merged = {key: value for key, value in merged.items() if key not in ("hosts", "hostfile", "slurm")}
        if "slurm" in layer:
            merged = {key: value for key, value in merged.items() if key not in _NOT_WITH_SLURM}
        for key, value in layer.items():
            merged[key] = merged.get(key, []) + value if OPTIONS[key].repeats else value
    return merged


def with_defaults(options: Options) -> Options:
    """Checked options, laid over those in the user's config.toml."""
    defaults = {key: value for key, value in settings.user_config().items() if key not in _NO_JOB_OPTIONS}
    return merge(read_options(defaults, settings.home() / "config.toml"), options)


def check_resume_args(words: Sequence[str], parameters: Iterable[str] = ()) -> None:
    """A mistyped placeholder would show only at the first restart. Beside a known one, braces may be the job's own."""
    used, known = re.findall(r"(?<!\$)\{([A-Za-z_]\w*)\}", " ".join(words)), [*_RESUME_PLACEHOLDERS, *parameters]
    if used and not set(used) & set(known):
        hint = did_you_mean(used[0], known)
        raise InputError(f"--resume-args uses {{{used[0]}}}, which has no value.{hint} Use {{snapshot}} or {{step}}.")


def make_job(options: Options, has_parameters: bool = False, **fields: Any) -> Job:
    """The job for checked options. `fields` are those of Job that are no options, such as `workload`."""
    if not has_parameters:
        check_resume_args(options.get("resume_args", []))
    rest = dict(options)
    command = rest.pop("command", [])
    if not fields.get("workload") and not (command and command[0]):
        raise InputError("There is no command to run. Give it after `--`, or as `command` in the job file.")
    check_reach(command, options.get("resume_args", []))
    if "slurm" in rest:
        _check_beside_slurm(rest)
        hosts, fields = sbatch_options.unknown_nodes(rest["slurm"]), fields | {"slurm_job": None}
    else:
        hosts = resolve(rest.pop("hosts", None), rest.pop("hostfile", None), os.environ)
    spare = parse_spec(rest.pop("spare"), "--spare") if "spare" in rest else []
    if both := {host.label for host in hosts} & {host.label for host in spare}:
        raise InputError(f"{min(both)} is both a host and a spare. Name it once.")
    env, private_env = _variables(rest.pop("env", []), rest.pop("env_file", []))
    job = Job(command, hosts, spare=spare, env=env, private_env=private_env, **rest | fields)
    if load_profile(job.profile).launch is None:
        raise InputError(f"The profile {job.profile} only reads logs. Launch with plain, torch, mxnet, mpi or caffe.")
    if job.sync and not os.path.isdir(job.sync):
        raise InputError(f"--sync: there is no folder {job.sync}. Check the path.")
    if job.notify and not settings.via() and not shutil.which(job.notify[0]):
        raise InputError(f"--notify: there is no program {job.notify[0]} on this machine. Give its path.")
    for pattern in job.pattern:
        pattern_rule(pattern)  # A bad one is refused before anything starts.
    return job


def _check_beside_slurm(options: Mapping[str, object]) -> None:
    for key in _NOT_WITH_SLURM:
        if options.get(key) and (key, options[key]) != ("transport", "srun"):
            flag = "-H" if key == "hosts" else f"--{key}"
            raise InputError(f"With --slurm, Slurm chooses the hosts and srun reaches them. Leave out {flag}.")


def _variables(entries: list[str], env_files: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    public: dict[str, str] = {}
    private: dict[str, str] = {}
    for path in env_files:
        private |= read_env_file(Path(path))
    for entry in entries:
        name, has_value, value = entry.partition("=")
        if has_value:
            public[name] = value
            private.pop(name, None)
        elif name in os.environ:
            private[name] = os.environ[name]
            public.pop(name, None)
        else:
            raise InputError(f"--env {name}: it is not set here. Set it, or give --env {name}=VALUE.")
    return public, private
