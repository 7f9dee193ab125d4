"""Walking a folder as git would: without what its .gitignore files name."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec


class _Rule(NamedTuple):
    folder: str  # With a last slash.
    pattern: re.Pattern[str]
    ignores: bool
    only_folders: bool


def walk(top: Path) -> Iterator[os.DirEntry[str]]:
    """A folder comes before what is in it. Links are not followed."""
    yield from _walk(str(top), _rules_from_above(top))


def _walk(folder: str, above: list[_Rule]) -> Iterator[os.DirEntry[str]]:
    rules = above + _read_rules(folder, ".gitignore")
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name != ".git" and not _is_ignored(entry.path, is_folder, rules):
            yield entry
            if is_folder:
                yield from _walk(entry.path, rules)


def _rules_from_above(top: Path) -> list[_Rule]:
    """Those of the repository around the folder, unless they ignore the folder itself, which was asked for."""
    root = next((folder for folder in (top, *top.parents) if (folder / ".git").exists()), None)
    if root is None:
        return []
    rules = _read_rules(str(root), ".git/info/exclude")
    for folder in reversed([top, *top.parents][: len(top.parts) - len(root.parts)]):
        rules += _read_rules(str(folder.parent), ".gitignore")
        if _is_ignored(str(folder), True, rules):
            return []
    return rules


def _read_rules(folder: str, name: str) -> list[_Rule]:
    try:
        text = os.fsdecode(Path(folder, name).read_bytes()).removeprefix("\ufeff")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return []
    rules = []
    for line in text.replace("\r\n", "\n").split("\n"):
        only_folders = line.rstrip(" ").endswith("/")
        with contextlib.suppress(ValueError, re.error):  # git too passes over a line that is no pattern.
            for pattern in GitIgnoreSpec.from_lines([line.rstrip(" ")[:-1] if only_folders else line]).patterns:
                if pattern.include is not None and pattern.regex:
                    rules.append(_Rule(os.path.join(folder, ""), pattern.regex, pattern.include, only_folders))
    return rules


def _is_ignored(path: str, is_folder: bool, rules: list[_Rule]) -> bool:
    for rule in reversed(rules):
        found = rule.pattern.search(path[len(rule.folder) :]) if is_folder or not rule.only_folders else None
        # pathspec also matches what is inside a matching folder, which would let `!folder` overrule `*.log` there.
        if found and not found.groupdict().get("ps_d"):
            return rule.ignores
    return False
