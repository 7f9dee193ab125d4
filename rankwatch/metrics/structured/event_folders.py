"""What the folders of event files say about them."""

import posixpath
from collections.abc import Collection

from rankwatch.metrics.names import phase_of


def phase_folder(path: str, others: Collection[str]) -> str:
    """The name of the file's folder, if that says which phase its tags are of, as Keras's train and validation do.

    Many an experiment is called `test`, so that counts only beside a `train`.
    """
    parent, name = posixpath.split(posixpath.dirname(path))
    if phase_of(name) == "test":
        siblings = (posixpath.split(posixpath.dirname(other)) for other in others)
        return name if any(above == parent and phase_of(own) == "train" for above, own in siblings) else ""
    return name if phase_of(name) else ""


def run_folder(path: str, others: Collection[str]) -> str:
    """Event files with the same answer are of one run: its restarts, and its phases."""
    folder = posixpath.dirname(path)
    return (posixpath.dirname(folder) if phase_folder(path, others) else folder) or "."
