"""The Textual app. It draws what it is given, and asks for actions.

A screen subclasses `screens.base.BaseScreen`, yields widgets from `compose_body`, and hands them frozen data through
`show(...)`, as often as it likes. Reading, parsing and SSH belong in a worker. tests/tui/gallery.py has two examples.

    For                                  Use                                        From
    title, tabs, an alert, progress      title_bar, TabBar, Banner, ProgressLine    widgets.bars
    rows to choose, sort, filter, mark   Table, Column                              widgets.table
    every rank's state                   Grid                                       widgets.grid
    a log of any size                    LogView with FileText or MergedText        widgets.log_view
    prose, a stack, an empty screen      TextPane, EmptyState                       widgets.text_pane
    lines over steps, time or ranks      Plot with Chart, Line, Marker              widgets.plot, plots.data
    a plot as a file                     ask_export                                 screens.export
    parts of a whole                     StackedRows, StackedColumns, StackedGroups widgets.stacks
    rank against batch                   HeatMap                                    widgets.heat_map
    a trend in a table's cell            sparkline                                  charts.sparkline
    a question, a line, many fields      Confirm, Choice, Prompt, Form              dialogs
    a passing message                    self.base_app.notice                       base_app
    a wait, with its steps               Working                                    dialogs.working
    a deed that must not be cut short    self.base_app.carry_out                    base_app
    a failure that is shown, no more     with self.base_app.failure_noticed()       base_app
    reading again while it is seen       self.keep_up                               screens.base
    a tab with several panels            TabBody                                    widgets.tab_body
    speed and loss; any series           SpeedAndLoss, PlotsPanel with a History    screens.run.plots
    anything else                        subclass Drawn and write `draw`            widgets.drawn

Every widget takes `title=` for a panel and `id=`; those that can be empty take `empty=`, which says what to do next.
What is hidden is not drawn.

Text. Our widgets take a str, which is never markup, or a Rich Text styled by meaning: `Text("slow", "warn")` (see
theme.py). They remove control codes. Textual's Static, Label, DataTable, border_title and notify do neither: give them
nothing that a job or a user wrote. Show a state with `theme.state_mark`, and a figure with `rankwatch.text`.
`safe_text` fits, wraps and centres.

Keys. Bind whatever changes anything with `keys.action`, so that read-only mode removes it, and ask with Confirm before
ending or deleting. The footer, the help and the palette are made from the bindings, and follow `check_action`.

    everywhere    ? help, ^p palette, ^t theme, ^c leave, q and esc back, tab next panel, 1-9 tabs, enter open
    by custom     k kill or stop, r restart or again, c continue, x remove, n new, w why, e export
    taken by the  table: / o O space     log: / n N     plot: l s + - 0 < >
    focused...    all of them: the arrows, PgUp, PgDn, Home, End

Tests. With tests/tui/snapshots.py, and made-up data that holds no clock time:

    async with showing(MyScreen(view), size=(80, 24)) as pilot:
        await pilot.press("k")
        await until(pilot, "Kill resnet-50?")
        await assert_snapshot(pilot, "kill")  # UPDATE_SNAPSHOTS=1 writes the file

To look at a screen, or to publish it, save `screenshot.screen_svg(app)`.
"""
