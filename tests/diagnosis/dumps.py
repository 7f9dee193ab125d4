def dump(*frames):
    """A dump as faulthandler writes it. Each frame is "FILE FUNCTION", innermost first."""
    lines = ["Current thread 0x00007f00 (most recent call first):"]
    for file, function in map(str.split, [*frames, "train.py <module>"]):
        folder = "/work" if file == "train.py" else "/env/lib/python3.11" + "/site-packages" * ("/" in file)
        lines.append(f'  File "{folder}/{file}", line 1 in {function}')
    return "\n".join(lines) + "\n"
