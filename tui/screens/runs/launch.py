"""Launching a run from the app: the form, and the wait."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import partial

from rankwatch.api.client import check_job, launchable_profiles
from rankwatch.api.run import AsyncRun
from rankwatch.errors import InputError, RankwatchError
from rankwatch.job.demo import FAULTS, demo_job
from rankwatch.job.job import DEFAULT_TRANSPORT, Job
from rankwatch.job.options import OPTIONS, Options, make_job, read_options, with_defaults
from rankwatch.job.repeating import like
from rankwatch.structs import replace
from rankwatch.text import plural
from rankwatch.tui.dialogs.form import Field, FieldError, Form, Values
from rankwatch.tui.dialogs.working import Working
from rankwatch.tui.screens.run.actions import App

_COMMON = (
    "command",
    "hosts",
    "profile",
    "per_host",
    "gpus",
    "wait",
    "slurm",
    "name",
    "cwd",
    "sync",
    "setup",
    "conda",
    "restarts",
)
_CHOICES = ("on_stall",)
_PLACEHOLDERS = {
    "command": "such as python train.py --epochs 10",
    "hosts": "localhost",
    "per_host": "the host's slots, else 1",
    "slurm": "such as --nodes=4 --time=24:00:00",
    "name": "the program's",
    "setup": "such as module load cuda",
    "restarts": "0",
    "transport": DEFAULT_TRANSPORT,
}
_HELP = {"command": "What each process runs. It is split as a shell would, and nothing in it is expanded."}


def _field(name: str) -> Field:
    option = OPTIONS[name]
    words = _HELP.get(name) or f"{option.help[0].upper()}{option.help[1:]}.{' One a line.' if option.repeats else ''}"
    field = Field(name, name.replace("_", " "), help=words, required=name == "command")
    if option.metavar is None:
        return replace(field, kind="switch", value=False)
    if name == "profile" or name in _CHOICES:
        choices = launchable_profiles() if name == "profile" else option.metavar.split("|")
        return replace(field, kind="choice", choices=choices, value=choices[0])
    placeholder = _PLACEHOLDERS.get(name) or (os.getcwd() if name == "cwd" else option.metavar)
    return replace(field, kind="lines" if option.repeats else "text", placeholder=placeholder)


def job_fields() -> list[Field]:
    """One for each option of `run`, the common ones first."""
    return [_field(name) for name in dict.fromkeys([*_COMMON, *OPTIONS])]


def _options(values: Values) -> Options:
    options: Options = {}
    value: object
    for name, value in values.items():
        if isinstance(value, str):
            lines = [line for line in value.splitlines() if line.strip()]
            value = lines if OPTIONS[name].repeats else value.strip()
        try:
            options |= read_options({name: value or None})
        except InputError as error:
            label = name.replace("_", " ").capitalize()
            raise FieldError(name, str(error).replace("--" + name.replace("_", "-"), label, 1)) from None
    return options


def job_from(values: Values, earlier: Job | None = None) -> Job:
    options = _options(values)
    try:
        job = like(earlier, options) if earlier else make_job(with_defaults(options))
        check_job(job)
    except InputError as error:
        # An error names the flag that it is about.
        flags = {"--" + name.replace("_", "-"): name for name in options} | {"-H": "hosts"}
        blamed = next(
            (flags[word] for word in str(error).replace(":", " ").replace(",", " ").split() if word in flags), ""
        )
        raise FieldError(blamed, str(error)) from None
    return job


def _demo_fields() -> list[Field]:
    return [
        Field("seconds", "seconds", value="60", help="Two workers train a small real model for about this long."),
        Field("fault", "fault", "choice", "none", ("none", *FAULTS), help="Have rank 1 hang, crash or lag."),
        _field("hosts"),
    ]


def _demo_from(values: Values) -> Job:
    fault = None if values["fault"] == "none" else str(values["fault"])
    return demo_job(_options({"hosts": values["hosts"]}), values["seconds"], fault)


async def ask_new_run(app: App, typed: Values, earlier: Job | None = None) -> None:
    """`typed` fills the form, and is left with what was last submitted. `earlier` gives what a form cannot show."""
    title = f"New run, like {earlier.title}" if earlier else "New run"
    fields = await asyncio.to_thread(job_fields)
    if earlier:
        fields = [_with_secrets_named(field, earlier) for field in fields]
    await _ask(app, title, fields, partial(job_from, earlier=earlier), typed)


def _with_secrets_named(field: Field, earlier: Job) -> Field:
    """The new run inherits them, so their fields must not look empty."""
    if field.name == "notify_url" and earlier.notify_url:
        return replace(field, placeholder=f"that run's {plural(len(earlier.notify_url), 'hidden URL')}")
    if field.name == "env_file" and earlier.private_env:
        return replace(field, placeholder=f"that run's {plural(len(earlier.private_env), 'private variable')}")
    return field


async def ask_demo(app: App) -> None:
    await _ask(app, "The demo", _demo_fields(), _demo_from, {})


def _filled(field: Field, value: str | bool) -> Field:
    """An earlier job's profile may be a file that is not among the choices."""
    choices = dict.fromkeys([*field.choices, str(value)]) if field.choices else ()
    return replace(field, value=value, choices=list(choices))


async def _ask(app: App, title: str, fields: Sequence[Field], build: Callable[[Values], Job], typed: Values) -> None:
    """A launch that fails comes back to the form, with all that was typed."""

    def submit(values: Values) -> Job:
        typed.update(values)
        return build(values)

    error = ""
    while True:
        filled = [_filled(field, typed.get(field.name, field.value)) for field in fields]
        job = await app.push_screen_wait(Form(title, filled, submit, "launch", error))
        if job is None or not (error := await _launch(app, job)):
            return


async def _launch(app: App, job: Job) -> str:
    """Opens the run's screen, or returns what went wrong."""
    problem = ""

    async def errand(run: AsyncRun) -> str:
        nonlocal problem
        app.doing[run.id], app.touched[run.id] = "launching", run
        try:
            await run.launch(working.tell)
        except (RankwatchError, OSError) as error:
            problem = str(error)
        except asyncio.CancelledError:
            left = run.leftovers()
            problem = "\n".join(
                [f"The launch was stopped{':' if left else ', and what had started was ended.'}", *left]
            )
        finally:
            del app.doing[run.id]
        if app.is_leaving:
            return problem
        working.close()
        if problem:
            await run.close()
        else:
            app.open_run(run)
        return ""

    try:
        run = app.client.create(job)
    except OSError as error:
        return f"The run cannot be stored: {error}."
    working = Working(f"Launching {job.title}", stop=lambda: launching.cancel())
    app.push_screen(working)
    launching = app.carry_out(f"launching {job.title}", errand(run))
    await asyncio.wait([launching])
    return problem
