"""The themes, as people with and without colour blindness see them."""

from itertools import combinations

import numpy as np
import pytest
from textual.color import Color

from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.theme import HEAT_LEVELS, SERIES_COUNT, Look, series

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
EYES = {
    "normal": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
    "deutan": [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
MEANINGS = ["muted", "accent", "good", "warn", "bad"]
SERIES = [series(index) for index in range(SERIES_COUNT)]
APART = 15  # in CIELAB, where about 2 can just be noticed

pytestmark = pytest.mark.parametrize("dark", [True, False])


def linear(dark, name):
    channels = np.array(Color.parse(Look(dark).colours[name]).normalized)
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def seen(dark, name, eye):
    shares = XYZ @ np.clip(EYES[eye] @ linear(dark, name), 0, 1) / XYZ.sum(axis=1)
    x, y, z = np.where(shares > 0.008856, np.cbrt(shares), 7.787 * shares + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_text_and_lines_have_the_contrast_that_wcag_asks_for(dark):
    for name in ["text", *MEANINGS, *SERIES]:
        darker, lighter = sorted(XYZ[1] @ linear(dark, each) + 0.05 for each in (name, "background"))
        assert lighter / darker >= (3 if name in SERIES else 4.5), name


@pytest.mark.parametrize("eye", EYES)
def test_meanings_and_series_can_be_told_apart(dark, eye):
    for one, other in [*combinations(MEANINGS, 2), *combinations(SERIES, 2)]:
        assert np.linalg.norm(seen(dark, one, eye) - seen(dark, other, eye)) >= APART, (one, other)


@pytest.mark.parametrize("eye", EYES)
def test_heat_rises_in_lightness_alone(dark, eye):
    steps = np.diff([seen(dark, f"heat{level}", eye)[0] for level in range(HEAT_LEVELS)])
    assert min(steps if dark else -steps) > 3


def test_the_theme_can_be_chosen_beforehand(dark, monkeypatch):
    monkeypatch.setenv("RANKWATCH_THEME", "dark" if dark else "light")
    assert BaseApp().look.dark is dark
