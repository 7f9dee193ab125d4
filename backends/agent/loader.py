"""The second stage: imports this package from memory, so that nothing is installed on a node.

A payload is this file's text, followed by a call of `boot` with the other files.
"""

import sys

# Checkers take this as true. It spares the node an import that costs more than all the rest of this stage.
MYPY = False
if MYPY:
    from types import ModuleType
    from typing import Any, Dict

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
        else:
            module.__dict__["SOURCES"] = self.sources


def payload(sources: "Dict[str, str]", entry: str) -> bytes:
    """What the first stage reads, to run `entry`'s main()."""
    import json
    import zlib
    from binascii import b2a_base64

    packed = b2a_base64(zlib.compress(json.dumps(sources).encode(), 1))
    body = "{}\nboot({!r}, {!r})\n".format(sources["loader"], packed, entry).encode()
    return b"%d\n" % len(body) + body


def boot(packed: bytes, entry: str) -> None:
    import json
    import zlib
    from binascii import a2b_base64

    sys.meta_path.insert(0, Importer(json.loads(zlib.decompress(a2b_base64(packed)).decode())))
    __import__(PACKAGE + "." + entry, fromlist=["main"]).main()
