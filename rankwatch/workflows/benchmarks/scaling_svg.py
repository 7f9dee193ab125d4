"""speedup.svg: each network's speedup against the ideal line, on log axes."""

import math
from collections.abc import Sequence

from rankwatch.plots.axis import Axis
from rankwatch.plots.data import Chart, Line
from rankwatch.plots.export import to_svg
from rankwatch.text import number, plural, printable
from rankwatch.workflows.benchmarks.scaling import Curve


def speedup_svg(curves: Sequence[Curve], device: str | None = None, unit: str = "images/s") -> str:
    """`device` is "cpu", "gpu", or None where it is not known."""
    noun = device.upper() if device else "device"
    counts = sorted({1} | {result.devices for curve in curves for result in curve.results})
    lines = []
    for curve in curves:
        speedups = [curve.speedup(result) for result in curve.results]
        name = curve.name if any(speedups) else f"{printable(curve.name)} (no baseline)"
        lines.append(Line(name, [result.devices for result in curve.results], speedups, dots=True))
    lines.append(Line("ideal", counts, counts, guide=True))

    def tooltip(index: int, devices: float, speedup: float) -> str:
        curve = curves[index]
        result = next(result for result in curve.results if result.devices == devices)
        batch = f", batch {curve.batch} per {noun}" if curve.batch else ""
        figures = f"speedup {speedup:.2f}, {number(result.speed)} {unit}{batch}"
        return f"{printable(curve.name)} on {plural(result.devices, noun)}: {figures}"

    powers = [0, 1, *(math.log2(y) for line in lines for y in line.ys if y > 0)]
    ticks = [2.0**power for power in range(math.floor(min(powers)), math.ceil(max(powers)) + 1)]
    y_axis = Axis(ticks[0], ticks[-1], [(tick, f"{tick:g}") for tick in ticks], log=True)
    chart = Chart(lines, (), f"{noun}s (log scale)", "speedup (log scale)", log_x=True, log_y=True, x_ticks=counts)
    return to_svg(chart, f"Speedup over one {noun}", y_axis=y_axis, tooltip=tooltip)
