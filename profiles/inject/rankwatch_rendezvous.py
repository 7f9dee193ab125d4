"""Telling a launcher which machine of the run it is on, and where the first one is.

A launcher is told only if it is to span as many machines as the run has, and the job has not told it itself.
"""

import functools
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Callable, List, NamedTuple, Optional, TypeVar

import rankwatch_patching as patching
import rankwatch_rank
import rankwatch_records as records

if TYPE_CHECKING:
    from argparse import Namespace

    from lightning.fabric.connector import _Connector
    from torch.distributed.launcher.api import elastic_launch

First = TypeVar("First")

_LIGHTNING = "RANKWATCH_LIGHTNING"  # set once Lightning is to start the ranks, for those ranks to see


class _Place(NamedTuple):
    node: int
    nodes: int
    address: str
    port: int
    own_address: str


def _place() -> Optional[_Place]:
    """None unless rankwatch started one worker on each host, and this process is not yet part of a rank."""
    words = os.environ.get("RANKWATCH_RENDEZVOUS", "").split()
    if not words or rankwatch_rank.is_settled():
        return None
    return _Place(*rankwatch_rank.given(), words[0], int(words[1]), words[2])


def _has_flag(name: str) -> bool:
    return any(word.replace("-", "_").partition("=")[0] == "__" + name for word in sys.argv)


def _before(owner: object, name: str, prepare: Callable[[First], None]) -> None:
    call, guarded = getattr(owner, name), records.hook(prepare)

    @functools.wraps(call)
    def prepared(first: First, *args: object, **kwargs: object) -> object:
        guarded(first)
        return call(first, *args, **kwargs)

    setattr(owner, name, prepared)


def _tell_torchrun(launch: "elastic_launch") -> None:
    config, place = launch._config, _place()
    if not place or place.nodes == 1 or not config.min_nodes <= place.nodes <= config.max_nodes:
        return
    endpoint = f"[{place.address}]:{place.port}" if ":" in place.address else f"{place.address}:{place.port}"
    if config.rdzv_backend == "c10d" and not config.rdzv_endpoint:
        config.rdzv_endpoint = endpoint
        config.rdzv_configs.setdefault("is_host", place.node == 0)
        config.local_addr = getattr(config, "local_addr", None) or place.own_address
    is_told = _has_flag("node_rank") or "PET_NODE_RANK" in os.environ or config.rdzv_configs.get("rank")
    if config.rdzv_backend == "static" and not is_told and config.rdzv_endpoint.startswith("127.0.0.1:"):
        config.rdzv_endpoint, config.rdzv_configs["rank"] = endpoint, place.node


def _tell_accelerate(args: "Namespace") -> None:
    """A config file's rank and address give way: one file serves all hosts, so they cannot be right."""
    place = _place()
    if not place or not args.num_machines == place.nodes > 1:
        return
    if not _has_flag("machine_rank"):
        args.machine_rank = place.node
    if not _has_flag("main_process_ip") and not (_has_flag("machine_rank") and args.main_process_ip):
        args.main_process_ip, args.main_process_port = place.address, place.port
    args.main_process_port = args.main_process_port or place.port
    os.environ["PET_NODE_RANK"] = str(args.machine_rank)  # The torchrun inside has been told.
    if getattr(args, "deepspeed_multinode_launcher", "") in (None, "pdsh"):
        args.deepspeed_multinode_launcher = "standard"  # Each host has its launcher, so none logs in to the others.


def _tell_deepspeed(runner: ModuleType, args: "Namespace") -> None:
    place = _place()
    if not place or place.nodes == 1 or args.node_rank >= 0:
        return
    listed = runner.fetch_hostfile(args.hostfile) if os.path.isfile(args.hostfile) else {}
    if len(listed) != place.nodes:
        is_meant = args.num_nodes == place.nodes or (args.num_nodes < 0 and "RANKWATCH_LOCAL_RANKS" in os.environ)
        if not is_meant:
            return
        _write_hostfile(runner, args, place.nodes)
    args.no_ssh, args.node_rank = True, place.node
    if not args.master_addr:
        args.master_addr, args.master_port = place.address, place.port


def _write_hostfile(runner: ModuleType, args: "Namespace", nodes: int) -> None:
    """deepspeed sets CUDA_VISIBLE_DEVICES anew from what it includes, so the devices in use are named there."""
    accelerator = runner.get_accelerator()
    visible = os.environ.get(accelerator.visible_devices_envs()[0], "")
    named = args.include.partition("localhost:")[2] or visible
    count = args.num_gpus if args.num_gpus > 0 else int(os.environ.get("RANKWATCH_LOCAL_RANKS", 0))
    devices: List[int] = [int(number) for number in named.split(",")] if named else []
    devices = devices[: count or None] or list(range(count or accelerator.device_count()))
    names = [f"host{node}" for node in range(nodes)]
    path = os.path.join(os.environ["RANKWATCH_PROBE"], "deepspeed-hostfile")
    with open(path, "w") as file:
        file.writelines(f"{name} slots={max(devices) + 1}\n" for name in names)
    args.hostfile, args.num_nodes, args.num_gpus = path, -1, -1
    args.include = "@".join(f"{name}:{','.join(map(str, devices))}" for name in names)


def _free_lightning(connector: "_Connector") -> None:
    """Lightning takes our variables for torchrun's, and then refuses more devices than we started workers.

    Without them, it starts a rank for each device as it would anywhere.
    """
    place, devices = _place(), len(connector._parallel_devices)
    if place and devices > 1 and connector._num_nodes_flag == place.nodes and _LIGHTNING not in os.environ:
        if connector._cluster_environment_flag or os.environ.get("WORLD_SIZE") != str(place.nodes):
            return
        for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"):
            os.environ.pop(name, None)
        os.environ.update({_LIGHTNING: "1", "NODE_RANK": str(place.node)})
    if _LIGHTNING in os.environ and not connector._cluster_environment_flag:
        # Left to choose, it would believe Slurm's variables.
        connector._cluster_environment_flag = sys.modules[type(connector).__module__].LightningEnvironment()


def install(module: ModuleType) -> None:
    name = module.__name__
    if name == "torch.distributed.launcher.api":
        _before(module.elastic_launch, "__call__", _tell_torchrun)
    elif name == "accelerate.utils.launch":
        for function in ("prepare_simple_launcher_cmd_env", "prepare_multi_gpu_env", "prepare_deepspeed_cmd_env"):
            _before(module, function, _tell_accelerate)
    elif name == "deepspeed.launcher.runner":
        tell = functools.partial(records.hook(_tell_deepspeed), module)
        vars(module)["parse_args"] = patching.with_result(module.parse_args, tell)
    else:
        connector = getattr(module, "_AcceleratorConnector", None) or module._Connector
        _before(connector, "_choose_and_init_cluster_environment", _free_lightning)
