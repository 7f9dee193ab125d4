"""Imports this package from memory, so that nothing is installed on a node.

A payload is the second stage, which runs this file, and then the modules, as backends/packing.py packs them.
"""

import marshal
import sys
import zlib

# Checkers take this as true. It spares the node an import that costs more than all the rest of this stage.
MYPY = False
if MYPY:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType

PACKAGE = "rankwatch_agent"
# Reads one sized payload from the descriptor in its first argument. It has no quote, backslash or "!",
# so that every login shell passes it on alike.
FIRST_STAGE = "import os,sys;f=os.fdopen(int(sys.argv[1]),chr(114)+chr(98),closefd=0);exec(f.read(int(f.readline())))"
# Pythons that agree in this can run each other's bytecode.
DIALECT = (sys.implementation.cache_tag, sys.version_info[3:])
# Every node compiles this, so it is short.
_SECOND_STAGE = """import marshal, zlib
packed = f.read({size})
sources, compiled = marshal.loads(packed)
code = compiled.get((sys.implementation.cache_tag, sys.version_info[3:]))
exec(marshal.loads(zlib.decompress(code["loader"])) if code else zlib.decompress(sources["loader"]))
boot(packed, {entry!r})
"""


class Importer:
    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.sources, compiled = marshal.loads(packed)
        self.compiled = compiled.get(DIALECT, {})

    def source(self, name: str) -> bytes:
        return zlib.decompress(self.sources[name])

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != PACKAGE and not (name.startswith(PACKAGE + ".") and name[len(PACKAGE) + 1 :] in self.sources):
            return None
        spec_class = type(sys.__spec__)  # This spares the import of importlib.
        return spec_class(name, self, is_package=name == PACKAGE)  # type: ignore

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        name = module.__name__[len(PACKAGE) + 1 :]
        if name in self.compiled:
            exec(marshal.loads(zlib.decompress(self.compiled[name])), vars(module))
        elif name:
            exec(compiled(name, self.source(name)), vars(module))


def compiled(name: str, source: bytes) -> "CodeType":
    return compile(source, "<rankwatch>/" + name + ".py", "exec", dont_inherit=True, optimize=0)


def payload(packed: bytes, entry: str) -> bytes:
    """What the first stage reads, to run `entry`'s main()."""
    body = _SECOND_STAGE.format(size=len(packed), entry=entry).encode()
    return b"%d\n" % len(body) + body + packed


def importer() -> Importer:
    """On a node: what this process was sent."""
    return sys.modules[PACKAGE].__loader__  # type: ignore[return-value]


def boot(packed: bytes, entry: str) -> None:
    import gc

    gc.set_threshold(50000)  # Start-up makes no garbage, and looking for some slows it.
    sys.meta_path.insert(0, Importer(packed))
    __import__(PACKAGE + "." + entry, fromlist=["main"]).main()
