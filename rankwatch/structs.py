"""Values are msgspec structs: a dataclass takes fifty times as long to define, and every command pays for that."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # mypy checks the fields that are passed to this one, and knows a struct as a dataclass.
    from dataclasses import replace  # noqa: TID251
else:
    from msgspec.structs import replace

__all__ = ["replace"]
