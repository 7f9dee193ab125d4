"""Checks the benchmarks' settings before anything starts, and words their programs' arguments. Pure.

Commands and forms both pass the text that was typed, by Flag.key, so both get the same errors.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace

from msgspec import Struct

from rankwatch.errors import InputError
from rankwatch.profiles.workloads import bench_flags as flags
from rankwatch.profiles.workloads.bench_names import Refused, check_network

_TRIPLE = "NAME:BATCH:SIZE, with the batch per device and the image's edge, such as alexnet:512:224"


class Network(Struct, frozen=True):
    name: str
    batch: int
    edge: int


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise InputError(str(error)) from None


def read_settings(known: Sequence[flags.Flag], values: Mapping[str, object]) -> SimpleNamespace:
    with _as_input_error():
        return flags.read_flags(known, values)


def parse_networks(words: Sequence[str], symbols: Collection[str] = ()) -> list[Network]:
    """`symbols` holds each NAME for which the working folder has symbols/NAME.py."""
    networks: dict[str, Network] = {}
    for triple in " ".join(words).replace(",", " ").split():
        try:
            name, batch, edge = triple.split(":")
            network = Network(name, flags.whole(1, 10**6)(batch), flags.whole(1, 65535)(edge))
        except ValueError:
            raise InputError(f"{triple!r} is no network to sweep. Write {_TRIPLE}.") from None
        with _as_input_error():
            check_network(name, network.edge, symbols)
        if name.lower() in networks:
            raise InputError(f"{name} is named twice, and both would write {name}.csv. Sweep them one at a time.")
        networks[name.lower()] = network
    if not networks:
        raise InputError(f"No network is named. Write {_TRIPLE}.")
    return list(networks.values())


def bandwidth_settings(values: Mapping[str, object], symbols: Collection[str] = ()) -> SimpleNamespace:
    with _as_input_error():
        settings = flags.read_flags(flags.BANDWIDTH, values)
        flags.check_bandwidth(settings, symbols)
    return settings


def sparse_settings(values: Mapping[str, object]) -> SimpleNamespace:
    with _as_input_error():
        settings = flags.read_flags(flags.SPARSE, values)
        flags.check_sparse(settings)
    return settings


def breakdown_settings(whole: SimpleNamespace) -> dict[str, SimpleNamespace]:
    """The four runs of `sparse --breakdown`: io, compute, communication and whole."""
    if whole.measure_only or whole.dummy_iter:
        raise InputError("--breakdown runs every mode itself. Leave out --measure-only and --dummy-iter.")
    stores = {"io": None, "compute": None, "communication": "dist_async"}
    parts = {
        mode: sparse_settings(vars(whole) | {"measure_only": mode, "kvstore": store, "profiler": 0})
        for mode, store in stores.items()
    }
    return parts | {"whole": whole}


def profile_for(store: str | None) -> str:
    """A scheduler and servers would wait for ever beside a worker that opens no dist_* store."""
    return "mxnet" if flags.is_distributed(store) else "plain"


def scale_arguments(network: Network, devices: int, store: str, device: str = "auto") -> list[str]:
    """For bench_scale.py: an endless worker with `devices` devices."""
    values = {"network": network.name, "batch_size": network.batch, "image_shape": (3, network.edge, network.edge)}
    settings = read_settings(flags.SCALE_POINT, values | {"devices": devices, "kv_store": store, "device": device})
    return flags.as_arguments(flags.SCALE_POINT, settings)
