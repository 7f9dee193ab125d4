"""Traces' figures, in plain lines, CSV or JSON."""

import csv
import sys

from rankwatch.api.traces import Imbalance
from rankwatch.cli import output
from rankwatch.text import csv_cell
from rankwatch.typed_json import Document


def print_traces(runs: list[Imbalance], as_json: bool, as_csv: bool) -> None:
    if as_json:
        output.print_json({"runs": [one.document() for one in runs]})
    elif as_csv:
        _print_csv(runs)
    for index, one in enumerate(runs):
        if as_json or as_csv:
            for note in one.notes:
                output.say(f"{one.layout.name}: {note}")
        else:
            _show(one, first=not index)


def _print_csv(runs: list[Imbalance]) -> None:
    rows = [_flat(one.document()) for one in runs]
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


def _flat(document: Document) -> Document:
    row: Document = {}
    for key, value in document.items():
        if isinstance(value, dict):
            row |= {f"{key}_{inner}": figure for inner, figure in value.items()}
        elif isinstance(value, list):
            row[key] = " ".join(f"{one['rank']}:{one['phase']}" if key == "stragglers" else str(one) for one in value)
        else:
            row[key] = csv_cell(value) if isinstance(value, str) else value
    return row


def _show(one: Imbalance, first: bool) -> None:
    if not first:
        output.show()
    output.show(f"{one.layout.name}: {one.summary}")
    output.show("\n".join([*one.sentences, *one.notes, ""]))
    heading, *rows = one.breakdown_table()
    output.show_table(heading, rows)
    output.show("\n".join(["", *one.totals]))
    if not one.figures.samples:
        output.show("For samples/s, give --batch N: the samples in one rank's batch.")
