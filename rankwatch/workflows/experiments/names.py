"""Placeholders, and the names of groups, experiments and stages."""

import re
import uuid
from collections.abc import Collection, Mapping, Sequence

from rankwatch.errors import InputError, did_you_mean

GROUP, ID, MODEL_DIR = "experiment_group_name", "experiment_id", "model_dir"
BEST = ("best_snapshot", "best_loss")
OURS = (GROUP, ID, MODEL_DIR, "experiment_dir", "snapshots_dir", *BEST)

# `${NAME}` is a shell's, and `{{name}}` stands for `{name}` itself.
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|\{([A-Za-z_]\w*)\}", re.ASCII)


def fill(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a value is never taken for a template. A name with no value stays."""
    return _PLACEHOLDER.sub(lambda found: found[1] or values.get(found[2], found[0]), template)


def used_in(template: str) -> list[str]:
    return [found[2] for found in _PLACEHOLDER.finditer(template) if found[2]]


def check_placeholders(template: str, known: Collection[str], place: str) -> None:
    for name in used_in(template):
        if name not in known and "${" + name + "}" not in template:
            remedy = f"Give it with --set {name}=VALUE, or write {{{{{name}}}}} for the braces themselves."
            raise InputError(f"{place} uses {{{name}}}, which has no value.{did_you_mean(name, list(known))} {remedy}")


def parameter_name(text: str) -> str:
    name = text.strip().replace("-", "_")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(f"{text[:80]!r} cannot name a parameter. Use letters, digits and _.")
    if name in OURS:
        raise InputError(f"{name} cannot be a parameter, since rankwatch fills it in. Choose another name.")
    return name


def folder_name(text: str, what: str) -> str:
    """A group or an id: a path that stays inside the folder above it."""
    parts = text.rstrip("/").split("/")
    if any(part.strip() in ("", ".", "..") for part in parts):
        raise InputError(f"The {what} {text!r} does not stay inside its folder. Give a name, not a path.")
    if not text.isprintable() or any(len(part.encode()) > 255 for part in parts):
        raise InputError(f"The {what} {text[:80]!r} cannot name a folder. Give a shorter, printable name.")
    return "/".join(parts)


def new_id(directory_format: str | None, values: Mapping[str, str]) -> str:
    if directory_format is None:
        return str(uuid.uuid4())
    check_placeholders(directory_format, values, "--directory_format")
    if re.search("[{}]", _PLACEHOLDER.sub("", directory_format)):
        raise InputError(f"--directory_format cannot be {directory_format!r}. Put only a parameter's name in braces.")
    return folder_name(fill(directory_format, values), "id")


def choose_stages(typed: str, names: Sequence[str]) -> list[str]:
    """In the order of `names`."""
    wanted = [word.strip() for word in typed.split(",") if word.strip()]
    there = f"The stages are: {', '.join(names)}."
    if not wanted:
        raise InputError(f"--stages is empty. {there}")
    for name in wanted:
        if name not in names:
            raise InputError(f"There is no stage {name!r}.{did_you_mean(name, list(names))} {there}")
    return [name for name in names if name in wanted]
