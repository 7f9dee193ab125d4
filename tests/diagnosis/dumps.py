import json


def dump(*frames):
    """A dump as the probe writes it. Each frame is "FILE FUNCTION [LINE [LOOP]]", innermost first."""
    lines = ["Current thread 0x00007f00 (most recent call first):"]
    for file, function, *more in map(str.split, [*frames, "train.py <module>"]):
        is_installed = "/" in file and not file.startswith("multiprocessing/")
        folder = "/work" if file == "train.py" else "/env/lib/python3.11" + ("/site-packages" if is_installed else "")
        lines.append(f'  File "{folder}/{file}", line {more[0] if more else 1} in {function}')
        lines += [f"    in the loop of lines {loop}" for loop in more[1:]]
    return "\n".join(lines) + "\n"


def with_collectives(stack, rank, recorder, exchange=None):
    return f"{stack}Collectives: {json.dumps({'rank': rank, 'dumps': [recorder], 'exchange': exchange})}\n"
