"""Writes every chart that is saved as SVG. A picture holds no script and fetches nothing.

pygal cannot serve: it has no heat map, no logarithmic x axis and no lines over bars, and its tooltips need a script.
Here a tooltip is a <title>, which browsers show by themselves.
"""

from collections.abc import Callable, Iterable
from xml.etree import ElementTree

from rankwatch.plots.axis import Axis
from rankwatch.text import printable

WIDTH, LEFT, RIGHT = 1000, 90, 970
INK, FAINT, GRID = "#1c2026", "#5b6470", "#e3e6ea"
CHARACTER_WIDTH = 7.4  # on average

Scale = Callable[[float], float]
"""From a value on an axis to its position in the picture."""


class Picture:
    def __init__(self, title: str, subtitle: str = "") -> None:
        self._root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self._root.attrib |= {"font-family": "DejaVu Sans, Verdana, sans-serif", "font-size": "12"}
        _add_title(self._root, title)
        _add(self._root, "rect", width="100%", height="100%", fill="white")
        self.text(20, 28, shorten(title, 92), font_size=16, font_weight="bold")
        self.text(20, 48, shorten(subtitle, 145), fill=FAINT)

    def text(self, x: float, y: float, text: str, anchor: str = "start", fill: str = INK, **style: object) -> None:
        _add(self._root, "text", x=x, y=y, text_anchor=anchor, fill=fill, **style).text = printable(text)

    def box(self, x: float, y: float, width: float, height: float, fill: str, tooltip: str = "") -> None:
        box = _add(self._root, "rect", x=x, y=y, width=width, height=height, fill=fill, shape_rendering="crispEdges")
        _add_title(box, tooltip)

    def dot(self, x: float, y: float, radius: float, fill: str, tooltip: str) -> None:
        group = _add(self._root, "g", class_="dots")
        _add_title(group, tooltip)
        _add(group, "circle", cx=x, cy=y, r=radius, fill=fill)

    def line(self, points: Iterable[tuple[float, float]], colour: str, width: float = 1.6, dashes: str = "0") -> None:
        path = [f"{x:.1f},{y:.1f}" for x, y in points]
        if len(path) == 1:  # A lone point shows only as a line to itself.
            path *= 2
        style = {"stroke_linejoin": "round", "stroke_linecap": "round", "stroke_dasharray": dashes}
        _add(self._root, "polyline", points=" ".join(path), fill="none", stroke=colour, stroke_width=width, **style)

    def legend(self, y: float, entries: Iterable[tuple[str, str]]) -> float:
        """Names and their colours, on as many rows as they need. Returns the y of the last row."""
        x = 20.0
        for name, colour in entries:
            label = shorten(name, 100)
            width = 32 + CHARACTER_WIDTH * len(label)
            if x + width > WIDTH:
                x, y = 20.0, y + 20
            self.box(x, y - 10, 12, 12, colour)
            self.text(x + 17, y, label)
            x += width
        return y

    def y_axis(self, axis: Axis, name: str, top: float, bottom: float) -> Scale:
        scale = _scale(axis, bottom, top)
        for value, label in axis.ticks:
            self.line([(LEFT, scale(value)), (RIGHT, scale(value))], GRID, 1)
            self.text(LEFT - 8, scale(value) + 4, label, "end", FAINT)
        self.text(max(20, LEFT - 8 - CHARACTER_WIDTH * len(name)), top - 14, name, fill=FAINT)
        return scale

    def x_axis(
        self, axis: Axis, name: str, top: float, bottom: float, left: float = LEFT, right: float = RIGHT
    ) -> Scale:
        """Grid lines run from `top` to `bottom`, and the labels stand below them."""
        scale = _scale(axis, left, right)
        for value, label in axis.ticks:
            self.line([(scale(value), top), (scale(value), bottom)], GRID, 1)
            self.text(scale(value), bottom + 18, label, "middle", FAINT)
        self.text((left + right) / 2, bottom + 38, name, "middle", FAINT)
        return scale

    def finish(self, height: float) -> str:
        self._root.attrib |= {"width": str(WIDTH), "height": f"{height:.0f}", "viewBox": f"0 0 {WIDTH} {height:.0f}"}
        return ElementTree.tostring(self._root, encoding="unicode") + "\n"


def shorten(text: str, limit: int) -> str:
    """Cuts out the middle, because names tend to differ at their ends."""
    text = printable(text)
    return text if len(text) <= limit else text[: limit // 2 - 1] + "…" + text[-(limit // 2) :]


def _scale(axis: Axis, start: float, end: float) -> Scale:
    return lambda value: start + axis.share(value) * (end - start)


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    for name, value in attributes.items():
        element.set(name.rstrip("_").replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    return element


def _add_title(parent: ElementTree.Element, text: str) -> None:
    if text:
        ElementTree.SubElement(parent, "title").text = printable(text)
