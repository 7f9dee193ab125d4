"""What launchers and loggers put before a message: ranks, hosts and timestamps."""

import re
from typing import NamedTuple

_MPI_TAG = re.compile(rb"\[(?:\d+,)?(\d+)\]<std(?:out|err)>: ?")  # mpirun, horovodrun
_LAUNCHER = re.compile(
    rb"(?: *(?P<srun>\d{1,6}): "  # srun --label
    rb"|\[(?P<mpich>\d{1,6})\] (?!loss| *\w+(?:'s |-[\w@.-]+:\d))"  # mpiexec -prepend-rank, but no boosting round
    rb"|(?!(?i:epoch|step|iter|batch|fold|rank|top|acc|loss|stage|round|trial|run|task|layer|val|test|train|f\d))"
    rb"(?P<host>[a-z][a-z_-]{0,40}\d[a-z\d._-]{0,60}|\d+\.\d+\.\d+\.\d+): (?![\d ]))?"  # pdsh, clush, DeepSpeed
    rb"(?:\[[a-z_]{1,20}(?P<torchrun>\d{1,6})\]: ?)*"
    rb"(?:\(\w+ pid=\d+(?:, ip=[\d.]+)?\) )?"  # Ray
)
_NAMED_RANK = re.compile(
    rb"(?i)(?:Node\[|\[rank|(?<![\w-])(?<!local )(?<!lora )(?:global_)?rank(?:[\"']?[:=] ?\"?| +|\[))(\d{1,6})(?![\d.])"
)
_STAMP = re.compile(
    rb"[IWEF]\d{4,8} \d\d:\d\d:\d\d\.\d+ +\d+"  # glog, with its thread
    rb"|\d{4}[-/]\d\d[-/]\d\d(?:[T _]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?)?"
    rb"|(?:\d\d/\d\d(?:/\d{2,4})? |[A-Z][a-z]{2} +\d\d? )?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    rb"|(?<!\d)\d{10}\.\d+|\[ *\d+\.\d+\]|(?i:pid)[ =:]*\d+"
)
_HEAD = 160


class Prefix(NamedTuple):
    end: int  # where the worker's own text starts
    rank: slice | None
    host: slice | None


def find_prefix(shape: bytes) -> Prefix:
    rank = host = None
    # mpirun tags each piece of output, so a tag may follow a progress bar that has no newline.
    tags = [tag for tag in _MPI_TAG.finditer(shape) if tag.end() < len(shape)] if b"]<std" in shape else []
    if tags:
        return Prefix(tags[-1].end(), slice(*tags[-1].span(1)), None)
    launcher = _LAUNCHER.match(shape)
    assert launcher
    for group in ("srun", "mpich", "torchrun"):
        if launcher[group]:
            rank = slice(*launcher.span(group))
    if rank is None and (named := _NAMED_RANK.search(shape, 0, _HEAD)):
        rank = slice(*named.span(1))
    if rank is None and launcher["host"]:
        host = slice(*launcher.span("host"))
    return Prefix(launcher.end(), rank, host)


def without_prefix(line: bytes) -> bytes:
    """The text after the line's prefix and its last timestamp."""
    return line[message_parts(line)[-1]]


def message_parts(shape: bytes) -> tuple[slice, ...]:
    """The parts of a line that are left without its prefix and timestamps."""
    prefix = find_prefix(shape)
    cuts = [stamp.span() for stamp in _STAMP.finditer(shape, prefix.end)]
    if prefix.rank:
        cuts = sorted([*cuts, (prefix.rank.start, prefix.rank.stop)])
    parts, start = [], prefix.end
    for low, high in cuts:
        parts.append(slice(start, low))
        start = max(start, high)
    return (*parts, slice(start, len(shape)))
