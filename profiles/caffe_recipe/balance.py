"""Batch balance: sharing a batch between the data layers of several classes, by weight."""

import re
from collections.abc import Mapping
from fractions import Fraction

from rankwatch.errors import InputError, did_you_mean
from rankwatch.profiles.caffe_recipe.layers import DataFile, data_files
from rankwatch.profiles.caffe_recipe.tree import Document

_WEIGHT = re.compile(r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)


def classes(train: Document) -> list[str]:
    """The classes that the training data defines, in the file's order. Each has a flag, `--bb_CLASS`."""
    names = (_class_of(file) for file in data_files(train) if not _is_test(file))
    return list(dict.fromkeys(filter(None, names)))


def balance_batches(train: Document, weights: Mapping[str, str], batch_size: int, *, test_too: bool) -> dict[str, int]:
    """Set each data layer's `batch_size`, and return the size for each class.

    `weights` holds the `--bb_CLASS` values as typed, since 0.29 of 100 is 28 in floating point. With none, nothing
    changes. A test layer whose class has no training data keeps its size.
    """
    if not weights:
        return {}
    if batch_size < 1:
        raise InputError(f"--batch_size is {batch_size}. Give 1 or more.")
    shares = _read_weights(weights, classes(train), train.root.source.name)
    total = sum(shares.values())
    if total == 0:
        raise InputError("Every --bb_ weight is 0. Give at least one class a weight above 0.")
    sizes = {name: max(1, share * batch_size // total) for name, share in shares.items()}
    for file in data_files(train):
        if (name := _class_of(file)) in sizes and (test_too or not _is_test(file)):
            file.settings.set("batch_size", sizes[name])
    return sizes


def _read_weights(weights: Mapping[str, str], known: list[str], file_name: str) -> dict[str, Fraction]:
    shares = {}
    for typed, weight in weights.items():
        name = _normal(typed)
        if name not in known:
            remedy = f"Its classes are: {', '.join(known)}." if known else "A file train_Left.lmdb would define left."
            raise InputError(f"--bb_{typed}: {file_name} has no such class. {remedy}{did_you_mean(name, known)}")
        if not _WEIGHT.fullmatch(weight.strip()):
            raise InputError(f"--bb_{typed} is {weight!r}. Give a number that is 0 or more, such as 2 or 0.25.")
        shares[name] = Fraction(weight)
    if missing := [f"--bb_{name}" for name in known if name not in shares]:
        raise InputError(f"Weights are given for all classes or none. Add {', '.join(missing)}.")
    return shares


def _class_of(file: DataFile) -> str:
    return _normal(file.base_name.partition("_")[2].partition(".")[0])


def _normal(name: str) -> str:
    # Flags take `-` and `_` alike.
    return name.lower().replace("-", "_")


def _is_test(file: DataFile) -> bool:
    phases = {rule.text("phase") for rule in file.layer.blocks("include")}
    return file.base_name.lower().startswith("test_") or phases == {"TEST"}
