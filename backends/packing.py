"""The bytes that are sent to a node: the agent, which agent/loader.py reads, and the files of a launch."""

import functools
import marshal
import zlib
from importlib import resources

from rankwatch.backends.agent import loader

# A launch waits for these, or loads them as it ends. A node with our version of Python is spared compiling them.
LAUNCHING = [
    "channel",
    "claims",
    "containers",
    "facts",
    "following",
    "gpu_use",
    "keeper",
    "light",
    "loader",
    "logind",
    "machine",
    "network",
    "part",
    "process_tree",
    "procs",
    "ranks",
    "server",
    "spawning",
    "starting",
    "wire",
]
_MARSHAL_VERSION = 4  # the newest that Python 3.6 reads


@functools.cache
def agent_payload() -> bytes:
    files = resources.files("rankwatch.backends.agent").iterdir()
    sources = {file.name[:-3]: file.read_bytes() for file in files if file.name.endswith(".py")}
    compiled = {name: marshal.dumps(loader.compiled(name, sources[name])) for name in LAUNCHING}
    packed = marshal.dumps((_compressed(sources), {loader.DIALECT: _compressed(compiled)}), _MARSHAL_VERSION)
    return loader.payload(packed, "server")


def pack_files(files: dict[str, bytes]) -> bytes:
    """For `starting.prepare`. The keys are paths in a part's folder."""
    return zlib.compress(marshal.dumps(files, _MARSHAL_VERSION))


def _compressed(modules: dict[str, bytes]) -> dict[str, bytes]:
    """One by one, since a node unpacks only those that it imports."""
    return {name: zlib.compress(content, 1) for name, content in modules.items()}
