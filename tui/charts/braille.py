"""The one adapter over plotext: lines in, braille out.

plotext aborts the whole process on a NaN or on a point far outside the limits, so it only ever gets whole numbers of
dots inside the picture. It has one global figure: call this from the screen's thread alone.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import plotext

from rankwatch.plots.data import Floats

BLANK = 0x2800
_Dots = tuple[tuple[int, int, bool], ...]  # x, y, and whether the dot is joined to the one before


def rasterise(strokes: Sequence[tuple[Floats, Floats]], width: int, height: int) -> list[str]:
    """Rows of braille and spaces. Points are shares from 0 to 1, which run between the centres of the outer cells."""
    dots: list[tuple[int, int, bool]] = []
    for across, up in strokes:
        known = np.isfinite(across) & np.isfinite(up)
        xs = np.rint(np.clip(across[known], 0, 1) * (2 * width - 1)).astype(int)
        ys = np.rint(np.clip(up[known], 0, 1) * max(1, 4 * height - 4) + 1.499).astype(int)
        # plotext's time goes by the point, so leave out those inside a level stretch.
        needed = np.ones(len(xs), bool)
        needed[1:-1] = (ys[1:-1] != ys[:-2]) | (ys[1:-1] != ys[2:])
        points = zip(xs[needed].tolist(), ys[needed].tolist(), strict=True)
        dots += [(x, y, index > 0) for index, (x, y) in enumerate(points)]
    return _draw(tuple(dots), width, height) if dots and width > 0 and height > 0 else []


@lru_cache(64)
def _draw(dots: _Dots, width: int, height: int) -> list[str]:
    figure = plotext.figure
    plotext.terminal.limit(False, False)
    figure.clear()
    figure.plot_size(width, height)
    figure.theme("colorless")
    figure.axes(False)
    for name, count in (("x", 2 * width), ("y", 4 * height)):
        ruler = figure.ruler(name)
        ruler.frequency(0)
        ruler.lim(0, count)
        ruler.alignment(lim="edge")
    signal = figure.signal([x + 0.5 for x, _, _ in dots], [y + 0.5 for _, y, _ in dots], marker="braille").lines()
    for index, (_, _, joined) in enumerate(dots):
        if not joined:
            signal.line(index, False)
    figure.draw(signal)
    return list(figure.build().string(colorless=True).splitlines())
