"""The little of SVG that the charts need. A picture holds no script, and fetches nothing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from xml.etree import ElementTree

from rankwatch.text import printable

WIDTH = 1000
INK, FAINT, GRID = "#1c2026", "#5b6470", "#e3e6ea"
LETTER = 7.4  # About the width of a character.

Scale = Callable[[float], float]


class Picture:
    def __init__(self, title: str, subtitle: str) -> None:
        self._root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self._root.attrib |= {"font-family": "DejaVu Sans, Verdana, sans-serif", "font-size": "12"}
        ElementTree.SubElement(self._root, "title").text = printable(title)
        self._add("rect", width="100%", height="100%", fill="white")
        self.text(20, 28, shorten(title, 92), font_size=16, font_weight="bold")
        self.text(20, 48, shorten(subtitle, 145), fill=FAINT)

    def _add(self, tag: str, **attributes: object) -> ElementTree.Element:
        named = {name.replace("_", "-"): value for name, value in attributes.items()}
        texts = {name: f"{value:.1f}" if isinstance(value, float) else str(value) for name, value in named.items()}
        return ElementTree.SubElement(self._root, tag, texts)

    def text(self, x: float, y: float, text: str, anchor: str = "start", fill: str = INK, **style: object) -> None:
        self._add("text", x=x, y=y, text_anchor=anchor, fill=fill, **style).text = printable(text)

    def box(self, x: float, y: float, width: float, height: float, fill: str, tip: str = "") -> None:
        box = self._add("rect", x=x, y=y, width=width, height=height, fill=fill, shape_rendering="crispEdges")
        if tip:
            ElementTree.SubElement(box, "title").text = printable(tip)

    def line(self, points: Iterable[tuple[float, float]], colour: str, width: float = 1.6) -> None:
        path = [f"{x:.1f},{y:.1f}" for x, y in points]
        path *= 2 if len(path) == 1 else 1  # A lone point shows as a dot.
        style = {"stroke_linejoin": "round", "stroke_linecap": "round"}
        self._add("polyline", points=" ".join(path), fill="none", stroke=colour, stroke_width=width, **style)

    def legend(self, y: float, colours: Mapping[str, str]) -> None:
        x = 20.0
        for name, colour in colours.items():
            self.box(x, y - 10, 12, 12, colour)
            self.text(x + 17, y, name)
            x += 32 + LETTER * len(name)

    def y_axis(self, largest: float, left: float, top: float, bottom: float, unit: str) -> Scale:
        marks = ticks(largest, max(2, int(bottom - top) // 50))
        scale = linear(0, marks[-1], bottom, top)
        for mark in marks:
            self.line([(left, scale(mark)), (WIDTH - 30, scale(mark))], GRID, 1)
            self.text(left - 8, scale(mark) + 4, f"{mark:,.10g}", "end", FAINT)
        self.text(left - 8, top - 14, unit, "end", FAINT)
        return scale

    def x_axis(self, largest: float, left: float, right: float, top: float, bottom: float, unit: str) -> Scale:
        marks = ticks(largest, 8)
        scale = linear(0, marks[-1], left, right)
        for mark in marks:
            self.line([(scale(mark), top), (scale(mark), bottom)], GRID, 1)
            self.text(scale(mark), bottom + 16, f"{mark:,.10g}", "middle", FAINT)
        self.text((left + right) / 2, bottom + 36, unit, "middle", FAINT)
        return scale

    def batch_axis(self, seqnos: Sequence[int], left: float, bottom: float) -> Scale:
        """The scale takes a column's index to its left edge."""
        scale = linear(0, max(1, len(seqnos)), left, WIDTH - 30)
        for index in range(0, len(seqnos), len(seqnos) // 10 + 1):
            self.text(scale(index + 0.5), bottom + 18, f"{seqnos[index]:,}", "middle", FAINT)
        label = "batch" if seqnos else "no batch after the warm-up yet"
        self.text((left + WIDTH - 30) / 2, bottom + 38, label, "middle", FAINT)
        return scale

    def finish(self, height: float) -> str:
        self._root.attrib |= {"width": str(WIDTH), "height": f"{height:.0f}", "viewBox": f"0 0 {WIDTH} {height:.0f}"}
        return ElementTree.tostring(self._root, encoding="unicode") + "\n"


def linear(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (value - low) / (high - low) * (end - start)


def ticks(largest: float, most: int) -> list[float]:
    """Round numbers from 0 to `largest` or just past it, in at most `most` steps."""
    largest = largest if largest > 1e-12 else 1
    power = 10.0 ** math.floor(math.log10(largest / most))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * most >= largest)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


def shorten(text: str, limit: int) -> str:
    """Cut out the middle: names tend to differ at their ends."""
    text = printable(text)
    return text if len(text) <= limit else text[: limit // 2 - 1] + "…" + text[-(limit // 2) :]
