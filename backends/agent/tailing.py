"""Following logs that something else writes."""

import glob
import os
import re
from typing import List


def expand(pattern: str) -> List[str]:
    """The files that a path or a glob stands for, in natural order: 2 before 10."""
    pattern = os.path.expanduser(pattern)
    names = [pattern] if os.path.lexists(pattern) else [name for name in glob.glob(pattern) if os.path.isfile(name)]
    return sorted(map(os.path.abspath, names), key=lambda name: re.sub(r"\d+", lambda n: n.group().zfill(20), name))
