"""Gives a rank its own shard of the snapshot. A launcher hands all its ranks the same arguments and variables."""

import os
import sys


def take_own(rank: str) -> None:
    given = os.environ["RANKWATCH_SNAPSHOT"]
    own = os.environ["RANKWATCH_SHARDS"].format(int(rank)) if rank.isdecimal() else given
    if own == given or not os.path.exists(own):
        return
    os.environ["RANKWATCH_SNAPSHOT"] = own
    # {name} and {stem} hold only a part of the path. Python has its arguments this early from 3.8 on.
    old, new = (os.path.splitext(os.path.basename(path))[0] for path in (given, own))
    for index, word in enumerate(getattr(sys, "argv", [])):
        sys.argv[index] = word.replace(given, own) if given in word else word.replace(old, new)
