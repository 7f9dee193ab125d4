"""Between typed values and plain JSON documents.

The JSON text itself is left to the standard library, since msgspec's refuses NaN and undecodable file names.
"""

from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Document = dict[str, object]


def to_json(value: object) -> Any:
    """Structs become objects, named tuples become arrays, and enums become their values."""
    return msgspec.to_builtins(value)


def from_json(document: object, kind: type[T]) -> T:
    """Keys that `kind` does not have are ignored. Raises ValueError for a document of another shape."""
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
