"""Charts for the terminal. plotext draws the lines (braille.py); the rest is drawn here.

In CPU time at 130x20 cells, plotext 6.1 takes 105 ms for 120 stacked bars (7 ms here), 94 ms for a heat map of 32x120
values (10 ms), and 2.6 ms for bare axes (0.1 ms). A key must be answered in 100 ms with several charts on the screen.
Its bars also lose parts under one row high, and its legend covers the data.
"""
