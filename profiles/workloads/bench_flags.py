"""The benchmarks' flags and their rules, once, for the commands, the forms and the programs on the nodes. Pure."""

import argparse
from types import SimpleNamespace
from typing import TYPE_CHECKING, Callable, Collection, List, Mapping, NamedTuple, Optional, Sequence, Tuple

if __package__ and not TYPE_CHECKING:
    from .bench_names import Refused, check_network
else:
    from bench_names import Refused, check_network

STORES = ("local", "device", "dist_sync", "dist_sync_device", "dist_device_sync", "dist_async", "dist_async_device")
CHECKABLE_OPTIMIZERS = ("sgd", "nag", "adam", "adamax", "adagrad", "adadelta", "rmsprop", "ftrl", "ftml", "signum")
# Their steps are random, or depend on how arrays are ordered and split over servers.
OTHER_OPTIMIZERS = ("sgld", "nadam", "dcasgd", "lamb", "lars", "lbsgd")


class Flag(NamedTuple):
    name: str
    default: str  # as typed; empty for "not given"
    help: Optional[str]  # None hides the flag
    read: Callable[[str], object] = str  # raises Refused, which says what the text should be
    choices: Tuple[str, ...] = ()
    switch: bool = False  # takes no value on a command line

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    def parse(self, text: str) -> object:
        """The value of what was typed. Nothing, or "None" where that is the default, gives None."""
        text = text.strip() or self.default
        if not text or (text.lower() == "none" and self.default.lower() in ("", "none")):
            return None
        try:
            if not self.choices:
                return self.read(text)
            for choice in self.choices:
                if choice.lower() == text.lower():
                    return choice
            raise Refused("one of " + ", ".join(self.choices))
        except Refused as wanted:
            raise Refused(f"--{self.name} cannot be {text[:60]!r}. Give {wanted}.") from None


def whole(low: int, high: int = 10**9) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise Refused(f"a whole number from {low} to {high:,}")
        return int(text)

    return read


def _numbers(text: str, low: int, wanted: str) -> Tuple[int, ...]:
    try:
        return tuple(whole(low, 65535)(word.strip()) for word in text.split(","))
    except Refused:
        raise Refused(wanted) from None


def _distinct(text: str) -> Tuple[int, ...]:
    wanted = "different numbers with commas between them, such as 0,1"
    numbers = _numbers(text, 0, wanted)
    if len(set(numbers)) < len(numbers):
        raise Refused(wanted)
    return numbers


def _shape(text: str) -> Tuple[int, ...]:
    wanted = "channels,height,width, such as 3,224,224"
    shape = _numbers(text, 1, wanted)
    if len(shape) != 3:
        raise Refused(wanted)
    return shape


_ON_OFF = whole(0, 1)
DEVICE = Flag("device", "auto", "auto takes GPUs where MXNet finds any", choices=("auto", "gpu", "cpu"))
_IMAGE_SHAPE = Flag("image-shape", "3,224,224", "channels,height,width", _shape)
_CLASSES = Flag("num-classes", "1000", "outputs of the network", whole(1, 10**6))

SCALE_POINT = (
    Flag("network", "resnet", "the network's name"),
    Flag("batch-size", "32", "images per device", whole(1, 10**6)),
    Flag("devices", "1", "devices of this worker", whole(1, 1024)),
    Flag("kv-store", "device", "the kvstore", choices=STORES),
    Flag("num-batches", "", "end after this many (default: never)", whole(1)),
    _IMAGE_SHAPE,
    _CLASSES,
    DEVICE,
)
BANDWIDTH = (
    Flag("network", "resnet", "the network whose weights and biases are moved"),
    Flag("num-layers", "152", "the depth of resnet, resnet-v1 or vgg", whole(1, 10**4)),
    Flag("gpus", "0,1", "the devices of each worker", _distinct),
    Flag("kv-store", "device", "the kvstore", choices=(*STORES, "nccl")),
    Flag("num-batches", "5", "iterations after the warm-up", whole(1)),
    Flag("disp-batches", "1", "iterations per log line", whole(1)),
    Flag("test-results", "1", "1 checks the result against a plain CPU computation", _ON_OFF),
    _IMAGE_SHAPE,
    _CLASSES,
    Flag("optimizer", "None", "what the kvstore applies", choices=("None", *CHECKABLE_OPTIMIZERS, *OTHER_OPTIMIZERS)),
    Flag("gc-type", "none", "gradient compression", choices=("none", "2bit")),
    DEVICE,
    Flag("spoil-result", "0", None, _ON_OFF, switch=True),  # proves that the check can fail
)
SPARSE = (
    Flag("dataset", "avazu", "avazu, kdda, criteo, synthetic, or a LibSVM file on the nodes"),
    Flag("kvstore", "None", "the kvstore", choices=("None", *STORES)),
    Flag("batch-size", "512", "rows per device", whole(1, 10**7)),
    Flag("num-epoch", "1", "passes over the data", whole(1)),
    Flag("num-batch", "", "most batches per epoch (default: all)", whole(1)),
    Flag("output-dim", "4", "columns of the weight", whole(2, 10**6)),
    Flag("num-gpu", "0", "devices per worker; 0 is one CPU", whole(0, 1024)),
    Flag("dummy-iter", "0", "1 repeats one batch", _ON_OFF),
    Flag("dummy-metric", "0", "1 waits for each batch in place of updating the accuracy", _ON_OFF),
    Flag("measure-only", "None", "time one part alone", choices=("None", "io", "compute", "communication")),
    Flag("omit-row-sparse-push", "0", "with --measure-only communication: only pull", _ON_OFF, switch=True),
    Flag("profiler", "0", "1 writes MXNet's profile for each worker", _ON_OFF),
    Flag("enable-logging-for", "0", "the ranks whose lines are shown", _distinct),
    Flag("sparse-log-level", "DEBUG", "the least level shown", choices=("DEBUG", "INFO", "WARN")),
    DEVICE,
    Flag("profile-dir", ".", None),
)


def add_flags(parser: argparse.ArgumentParser, flags: Sequence[Flag]) -> None:
    """The values stay text, so that `read_flags` judges a command line and a form alike."""
    for flag in flags:
        choices = ": " + ", ".join(flag.choices) if flag.choices else ""
        default = f" (default: {flag.default})" if flag.default and not flag.switch else ""
        text = argparse.SUPPRESS if flag.help is None else flag.help + choices + default
        if flag.switch:
            parser.add_argument("--" + flag.name, action="store_const", const="1", help=text)
        else:
            parser.add_argument("--" + flag.name, help=text)


def _typed(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(str, value))
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def read_flags(flags: Sequence[Flag], values: Mapping[str, object]) -> SimpleNamespace:
    """`values` are by Flag.key, as text or as read before. One that is missing or empty takes its default."""
    return SimpleNamespace(**{flag.key: flag.parse(_typed(values.get(flag.key))) for flag in flags})


def as_arguments(flags: Sequence[Flag], settings: SimpleNamespace) -> List[str]:
    """The words that give a program on a node these settings."""
    words = []
    for flag in flags:
        value = getattr(settings, flag.key)
        if value != flag.parse(""):
            words.append("--" + flag.name if flag.switch else f"--{flag.name}={_typed(value)}")
    return words


def is_distributed(store: Optional[str]) -> bool:
    return store is not None and store.startswith("dist")


def check_bandwidth(settings: SimpleNamespace, symbols: Collection[str]) -> None:
    check_network(settings.network, min(settings.image_shape[1:]), symbols, settings.num_layers)
    if settings.gc_type and settings.kv_store in ("local", "nccl"):
        raise Refused(f"MXNet cannot compress gradients in a {settings.kv_store} store. Use device or a dist_* store.")
    if settings.kv_store == "nccl" and settings.device == "cpu":
        raise Refused("The nccl store needs GPUs. On CPUs, use --kv-store device.")
    if settings.disp_batches > settings.num_batches:
        raise Refused("--disp-batches is more than --num-batches, so nothing would be reported. Lower it.")


def check_sparse(settings: SimpleNamespace) -> None:
    mode = settings.measure_only
    if mode in ("io", "compute") and settings.kvstore:
        raise Refused(f"--measure-only {mode} uses no kvstore. Leave out --kvstore.")
    if mode == "communication" and settings.kvstore != "dist_async":
        raise Refused("--measure-only communication needs --kvstore dist_async.")
    if settings.omit_row_sparse_push and mode != "communication":
        raise Refused("--omit-row-sparse-push needs --measure-only communication.")
    if mode == "io" and settings.dummy_iter:
        raise Refused("--measure-only io times the reading, which --dummy-iter 1 skips. Leave out one of them.")
