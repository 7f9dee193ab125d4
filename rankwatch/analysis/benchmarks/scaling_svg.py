"""speedup.svg: each network's speedup against the ideal line, on log axes. It holds no script and fetches nothing."""

import math
from collections.abc import Sequence
from typing import Any

from rankwatch.analysis.benchmarks.scaling import Curve, Result
from rankwatch.text import number, plural, printable

_IDEAL_COLOUR = "#888888"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # apart for the colour-blind


def speedup_svg(curves: Sequence[Curve], device: str | None = None, unit: str = "images/s") -> str:
    """`device` is "cpu", "gpu", or None where it is not known."""
    import pygal

    noun = device.upper() if device else "device"
    counts = sorted({1} | {result.devices for curve in curves for result in curve.results})
    speedups = [speedup for curve in curves for result in curve.results if (speedup := curve.speedup(result))]
    # pygal's own log axes place neither ticks nor gaps rightly, so it is given logarithms.
    low = math.floor(math.log2(min([1, *speedups])))
    high = math.ceil(math.log2(max([2, *counts, *speedups])))
    colours = [_IDEAL_COLOUR, *(_COLOURS[index % len(_COLOURS)] for index in range(len(curves)))]
    chart = pygal.XY(
        title=f"Speedup over one {noun}",
        x_title=f"{noun}s (log scale)",
        y_title="speedup (log scale)",
        x_labels=[{"value": math.log2(count), "label": str(count)} for count in counts],
        y_labels=[{"value": power, "label": f"{2.0**power:g}"} for power in range(low, high + 1)],
        range=(low, high),
        xrange=(0, math.log2(max([2, *counts]))),
        style=pygal.style.Style(
            background="white",
            plot_background="white",
            font_family="sans-serif",
            colors=colours,
            label_font_size=13,
            major_label_font_size=13,
            opacity=1,
            guide_stroke_color="#dddddd",
            major_guide_stroke_color="#dddddd",
            stroke_width=2,
        ),
        js=[],
        no_prefix=True,
        dots_size=4,
        truncate_legend=-1,
        truncate_label=-1,
    )
    ideal = [(math.log2(count),) * 2 for count in counts]
    chart.add("ideal", ideal, show_dots=False, stroke_style={"width": 1.5, "dasharray": "6,4"})
    for curve in curves:
        dots = [_dot(curve, result, noun, unit) for result in curve.results]
        note = "" if any(map(curve.speedup, curve.results)) else " (no baseline)"
        chart.add(printable(curve.name) + note, dots, allow_interruptions=True)
    chart.add_xml_filter(_without_scripts)
    return str(chart.render(is_unicode=True))


def _dot(curve: Curve, result: Result, noun: str, unit: str) -> dict[str, Any]:
    speedup = curve.speedup(result)
    if speedup is None:
        return {"value": (math.log2(result.devices), None)}
    batch = f", batch {curve.batch} per {noun}" if curve.batch else ""
    name = printable(curve.name)
    label = f"{name} on {plural(result.devices, noun)}: speedup {speedup:.2f}, {number(result.speed)} {unit}{batch}"
    return {"value": (math.log2(result.devices), math.log2(speedup)), "label": label}


def _without_scripts(root: Any) -> Any:
    """pygal's tooltips need a script from the web. A browser shows a <title> by itself."""
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag == "desc" and child.get("class") == "label":
                child.tag = "title"
            elif child.tag in ("script", "desc"):
                parent.remove(child)
    return root
