"""Passing over a framework's routine lines, when only test results and snapshots are wanted."""

from collections.abc import Iterator, Sequence

_TAIL = 1024  # always kept: it tells where the log has got to


def skim(text: bytes, mark: bytes, words: Sequence[bytes]) -> bytes:
    """Drop each stretch of lines that all hold `mark`, and none of `words`. `text` is whole lines."""
    tail = text.rfind(b"\n", 0, max(0, len(text) - _TAIL)) + 1
    wanted = sorted({line for word in words for line in _lines_with(word, text, tail)})
    kept, done = [], 0
    for start, end in (*wanted, (tail, len(text))):
        is_routine = start > done and text.count(mark, done, start) == text.count(b"\n", done, start)
        kept.append(text[start if is_routine else done : end])
        done = end
    return b"".join(kept)


def _lines_with(word: bytes, text: bytes, before: int) -> Iterator[tuple[int, int]]:
    end = 0
    while (at := text.find(word, end, before)) >= 0:
        end = text.index(b"\n", at) + 1
        yield text.rfind(b"\n", 0, at) + 1, end
