"""Gives a rank its own shard of the snapshot. A launcher hands all its ranks the same arguments."""

import os
import re
import sys


def take_own(rank: str) -> None:
    given, pattern = os.environ["RANKWATCH_SNAPSHOT"], os.environ["RANKWATCH_SHARDS"]
    own = pattern.format(int(rank)) if rank.isdecimal() else given
    if not os.path.exists(own):
        return
    os.environ["RANKWATCH_SNAPSHOT"] = own
    # The variable may be the rank's own already, while its arguments are the launcher's, with the first shard.
    changes = {
        part_of(other): part_of(own)
        for other in (given, pattern.format(0))
        for part_of in (os.path.dirname, _bare_name)
        if part_of(other) != part_of(own)
    }
    if changes and hasattr(sys, "argv"):  # Python has its arguments this early from 3.8 on.
        others = re.compile(r"(?:{})(?!\d)".format("|".join(map(re.escape, changes))))
        sys.argv[1:] = [others.sub(lambda found: changes[found.group()], word) for word in sys.argv[1:]]


def _bare_name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
