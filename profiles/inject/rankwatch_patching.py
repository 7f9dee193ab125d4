"""For a framework that has no public hook where we need one."""

import functools
from typing import Any, Callable


def call_after(owner: Any, name: str, hook: Callable[..., object]) -> None:
    """Have `hook` called, with the same arguments, each time that the function or method has returned."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        hook(*args, **kwargs)
        return result

    setattr(owner, name, patched)
