"""For a framework that has no public hook where we need one."""

import functools
from typing import Callable, List, Optional, Tuple

_ABSENT = object()


def call_after(owner: object, name: str, hook: Callable[..., object]) -> None:
    """Have `hook` called, with the same arguments, each time that the function or method has returned."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: object, **kwargs: object) -> object:
        result = original(*args, **kwargs)
        hook(*args, **kwargs)
        return result

    setattr(owner, name, patched)


def with_result(call: Callable[..., object], hook: Callable[..., object]) -> Callable[..., object]:
    """As `call`, but `hook` is shown each result."""

    @functools.wraps(call)
    def patched(*args: object, **kwargs: object) -> object:
        result = call(*args, **kwargs)
        hook(result)
        return result

    return patched


class Patches:
    """Changes that can be taken back."""

    def __init__(self) -> None:
        self._made: List[Tuple[object, str, object, object]] = []

    def set(self, owner: object, name: str, value: object) -> None:
        self._made.append((owner, name, vars(owner).get(name, _ABSENT), value))
        setattr(owner, name, value)

    def undo(self) -> None:
        """One that the job has since wrapped in its own stays."""
        while self._made:
            owner, name, earlier, ours = self._made.pop()
            if vars(owner).get(name) is ours and earlier is _ABSENT:
                delattr(owner, name)
            elif vars(owner).get(name) is ours:
                setattr(owner, name, earlier)


def input_size(batch: object, depth: int = 4) -> Optional[int]:
    """The number of values in a batch's first array: it grows with sequence length, whatever the layout."""
    if hasattr(batch, "shape"):
        size = 1
        for extent in batch.shape:
            size *= int(extent)
        return size
    parts = list(batch.values()) if hasattr(batch, "keys") and hasattr(batch, "values") else batch
    if depth and isinstance(parts, (list, tuple)):
        return next(filter(None, (input_size(part, depth - 1) for part in parts[:8])), None)
    return None
