"""Flight-recorder dumps, in the form that PyTorch writes."""

import re

WORLD = "0"


def recorder(calls, groups, backend="gloo"):
    """`calls` are words of the form OP[@GROUP][:SIZE], with a "?" after those that are unfinished.

    `groups` gives each group's ranks by its name. A send is "send>PEER", by the peer's number in the group.
    "exchange" is a send or a recv of gloo's, which is only counted.
    """
    entries, counts, exchanges = [], {}, 0
    for at, word in enumerate(calls.split()):
        if word == "exchange":
            exchanges += 1
            continue
        op, peer, group, size, is_open = re.fullmatch(r"(\w+)(?:>(\d+))?(?:@(\w+))?(?::(\d+))?(\?)?", word).groups()
        group = group or WORLD
        counts[group] = counts.get(group, 0) + (peer is None)
        entries.append(
            {
                "process_group": (group, "undefined"),
                "pg_id": list(groups).index(group),
                "profiling_name": f"{backend}:{op}"
                + ("" if peer is None else f" 0{'->' if op == 'send' else '<-'}{peer}"),
                "collective_seq_id": counts[group],
                "p2p_seq_id": 0 if peer is None else at,
                "op_id": counts[group] + exchanges,
                "is_p2p": peer is not None,
                "state": "scheduled" if is_open or backend == "gloo" else "completed",
                "retired": not is_open,
                "time_created_ns": at,
                "input_sizes": [[int(size or 8)]],
                "input_dtypes": ["Float"],
            }
        )
    config = {name: {"name": name, "ranks": str(list(ranks))} for name, ranks in groups.items()}
    return {"version": "2.10", "entries": entries, "pg_config": config, "pg_status": {}}
