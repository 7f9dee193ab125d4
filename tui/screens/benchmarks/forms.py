"""The forms that start a sweep. They are made from the commands' flags, and judged by the same rules."""

import re
from collections.abc import Callable, Sequence

from rankwatch.api.sweeps import SweepPlan, bench_flags, planning
from rankwatch.errors import InputError
from rankwatch.job.options import OPTIONS, read_options
from rankwatch.tui.dialogs.form import Field, FieldError, Form, Values
from rankwatch.typed_json import Document

_HOSTS = Field("hosts", "hosts", placeholder="this machine, or the allocation", help=OPTIONS["hosts"].help)
_WHERE = ("python", "conda", "setup", "cwd", "timeout")
_SCALE = (
    Field(
        "networks",
        "networks",
        placeholder="alexnet:512:224 resnet:32:224",
        help="NAME:BATCH:SIZE for each: the network, its batch per device, and the image's edge",
    ),
    Field(
        "command",
        "or a command",
        placeholder="python train.py --world {total_devices}",
        help="your own program, in place of networks; {nodes}, {devices} and {total_devices} are filled in",
    ),
)
_BREAKDOWN = Field("breakdown", "breakdown", "switch", help="time each part alone, then the whole, and compare")


def _flag_fields(flags: Sequence[bench_flags.Flag]) -> list[Field]:
    def field(flag: bench_flags.Flag) -> Field:
        label, help = flag.name.replace("-", " "), flag.help or ""
        if flag.switch:
            return Field(flag.key, label, "switch", help=help)
        if flag.choices:
            return Field(flag.key, label, "choice", flag.default, flag.choices, help=help)
        return Field(flag.key, label, placeholder=flag.default, help=help)

    return [field(flag) for flag in flags if flag.help]


def _option_fields(*names: str) -> list[Field]:
    return [Field(name, name.replace("_", " "), help=OPTIONS[name].help) for name in names]


def _form(
    title: str, own: list[Field], job: list[Field], make: Callable[[Document, Values], SweepPlan]
) -> Form[SweepPlan]:
    fields = [_HOSTS, *own, *job]
    options = {"hosts", "command", *(field.name for field in job)} & {field.name for field in fields}

    def build(values: Values) -> SweepPlan:
        try:
            return make(read_options({name: str(values[name]).strip() or None for name in options}), values)
        except InputError as error:
            blamed = (flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", str(error)))
            raise FieldError(next((name for name in blamed if name in values), ""), str(error)) from None

    return Form(title, fields, build, submit="start")


def scale_form() -> Form[SweepPlan]:
    return _form(
        "New scaling sweep",
        [*_SCALE, *_flag_fields(planning.SCALE)],
        _option_fields("profile", "servers_per_host", *_WHERE),
        lambda options, values: planning.plan_scale(options, str(values["networks"]).split(), values),
    )


def bandwidth_form() -> Form[SweepPlan]:
    job = _option_fields("per_host", *_WHERE)
    return _form("New bandwidth test", _flag_fields(bench_flags.BANDWIDTH), job, planning.plan_bandwidth)


def sparse_form() -> Form[SweepPlan]:
    job = _option_fields("per_host", *_WHERE)
    return _form("New sparse benchmark", [_BREAKDOWN, *_flag_fields(bench_flags.SPARSE)], job, planning.plan_sparse)
