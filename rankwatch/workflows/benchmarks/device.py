"""The line in which each benchmark's program says whether it runs on CPUs or GPUs."""

import re

_LINE = re.compile(r"\bdevice = (cpu|gpu), count = ")


def device_in(text: str) -> str | None:
    return found[1] if (found := _LINE.search(text)) else None
