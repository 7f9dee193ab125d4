"""The second stage: imports this package from memory, so that nothing is installed on a node.

A payload is this file's text, a call of `boot`, and then the packed text of all the files.
"""

import sys

# Checkers take this as true. It spares the node an import that costs more than all the rest of this stage.
MYPY = False
if MYPY:
    from types import ModuleType
    from typing import Any, BinaryIO, Dict

PACKAGE = "rankwatch_agent"
# Reads one sized payload from the descriptor in its first argument. It has no quote, backslash or "!",
# so that every login shell passes it on alike.
FIRST_STAGE = "import os,sys;f=os.fdopen(int(sys.argv[1]),chr(114)+chr(98),closefd=0);exec(f.read(int(f.readline())))"


class Importer:
    def __init__(self, sources: "Dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != PACKAGE and not (name.startswith(PACKAGE + ".") and name[len(PACKAGE) + 1 :] in self.sources):
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, spec: "Any") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        name = module.__name__[len(PACKAGE) + 1 :]
        if name:
            exec(compile(self.sources[name], "<rankwatch>/" + name + ".py", "exec"), module.__dict__)


def payload(sources: "Dict[str, str]", entry: str) -> bytes:
    """What the first stage reads, to run `entry`'s main()."""
    import zlib

    packed = zlib.compress("\0".join(text for source in sources.items() for text in source).encode(), 1)
    return _with_loader(sources["loader"], packed, entry)


def own_payload(entry: str) -> bytes:
    """On a node: a payload of what this process was sent."""
    package = sys.modules[PACKAGE]
    return _with_loader(package.SOURCES["loader"], package.PACKED, entry)


def _with_loader(source: str, packed: bytes, entry: str) -> bytes:
    body = "{}\nboot(f, {}, {!r})\n".format(source, len(packed), entry).encode()
    return b"%d\n" % len(body) + body + packed


def boot(stream: "BinaryIO", size: int, entry: str) -> None:
    import gc
    import zlib

    gc.set_threshold(50000)  # Start-up makes no garbage, and looking for some slows it.
    packed = stream.read(size)
    texts = zlib.decompress(packed).decode().split("\0")
    sources = dict(zip(texts[::2], texts[1::2]))
    sys.meta_path.insert(0, Importer(sources))
    vars(__import__(PACKAGE)).update(SOURCES=sources, PACKED=packed)
    __import__(PACKAGE + "." + entry, fromlist=["main"]).main()
