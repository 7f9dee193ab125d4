"""`typing`, `signal`, `suppress` and JSON for the modules that a launch waits for.

The real ones import `re`, `enum` and `collections`, which would double the cost of starting an agent or a keeper.
`shapes` is shapes.pyi to a checker, and a stand-in at run time.
"""

import sys

MYPY = False  # Checkers take this as true.
if MYPY or "typing" in sys.modules:
    import signal
    from contextlib import suppress
    from typing import Any, Dict, Iterable, Iterator, List, Optional, Set, Tuple
else:
    import _signal as signal

    class _Generic:
        def __getitem__(self, _):
            return object

    class suppress:
        def __init__(self, *kinds):
            self.kinds = kinds

        def __enter__(self):
            pass

        def __exit__(self, kind, *_):
            return kind is not None and issubclass(kind, self.kinds)

    Any = object
    Dict = Iterable = Iterator = List = Optional = Set = Tuple = _Generic()

if MYPY:
    from . import shapes
else:

    class _Shapes:
        def __getattr__(self, _):
            return object

    shapes = _Shapes()

__all__ = ["Any", "Dict", "Iterable", "Iterator", "List", "Optional", "Set", "Tuple", "shapes", "signal", "suppress"]


class _Settings:
    """What the scanner asks of a json.JSONDecoder."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


def from_json(text: str) -> Any:
    """As json.loads, by way of its C part. Whatever that cannot do is left to the real one."""
    with suppress(Exception):
        value, end = __import__("_json").make_scanner(_Settings)(text, 0)
        if not text[end:].strip(" "):
            return value
    import json

    return json.loads(text)


def to_json(value: object, ensure_ascii: bool = True) -> str:
    """As json.dumps with no spaces, in the same way."""
    with suppress(Exception):
        core = __import__("_json")
        quote = core.encode_basestring_ascii if ensure_ascii else core.encode_basestring
        return "".join(core.make_encoder(None, None, quote, None, ":", ",", False, False, True)(value, 0))
    import json

    return json.dumps(value, ensure_ascii=ensure_ascii, separators=(",", ":"))
