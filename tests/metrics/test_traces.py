import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.metrics.traces import COLUMNS, Skipped, TraceReader, tabulate

ROWS = "Trace,0,0,7,1000,90,1,2,3,4,50,6,250\nTrace,0,1,8,1100,91,1,2,3,4,51,6,250\n"
NEXT = "Trace,0,2,9,1200,92,1,2,3,4,52,6,250"
HEADER = ",".join(COLUMNS) + "\n"


def read(*files, piece=1 << 20):
    readers = []
    for number, content in enumerate(files):
        data = content.encode() if isinstance(content, str) else content
        readers.append(TraceReader(f"Trace.{number}"))
        for start in range(0, len(data), piece):
            readers[-1].feed(data[start : start + piece])
    return tabulate(readers)


def test_each_column_has_its_name():
    table = read(ROWS)
    first = {field: table[field][0, 0] for field in COLUMNS[5:]}
    assert list(first.values()) == [90, 1, 2, 3, 4, 50, 6, 250]
    assert (table.ranks.tolist(), table.seqnos.tolist(), table["tracelen"].tolist()) == ([0], [0, 1], [[7, 8]])


@pytest.mark.parametrize("piece", [1, 7, 1000])
@pytest.mark.parametrize(
    "saved",
    [
        ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        ROWS.replace("\n", "\n\n \n,,,\n"),
        ROWS.replace(",", " , "),
        ROWS.replace("\n", ",\n"),
        ROWS.replace(",5", ",05").replace(",6,", ",6.0,"),
        ROWS.replace("Trace", "#任意"),
        ROWS.replace("250", '"250"'),
        ROWS.rstrip(),
        ROWS.replace(",", "\t"),
        "sep=;\n" + ROWS.replace(",", ";"),
        ROWS + "Total,0,1,15,2100,181,2,4,6,8,101,12,500\n",
        ROWS.encode("utf-8-sig"),
        ROWS.replace("\n", "\r\n").encode("utf-16"),
        ROWS.encode("utf-16-be"),
        ROWS.replace("Trace", "é").encode("cp1252"),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(saved, piece):
    table = read(saved, piece=piece)
    assert (table.values.tolist(), table.skipped) == (read(ROWS).values.tolist(), Skipped())


@pytest.mark.parametrize(("written", "value"), [("51.75", 51.75), ("5175e-2", 51.75), ("5000000000", 5e9)])
def test_fractions_and_long_times_are_kept_exactly(written, value):
    assert read(ROWS.replace("51", written))["forward"].tolist() == [[50, value]]


@pytest.mark.parametrize("cut", range(1, len(NEXT)))
def test_a_cut_off_last_row_is_counted_and_left_out(cut):
    table = read(ROWS + NEXT[:cut])
    assert (table.seqnos.tolist(), table.skipped) == ([0, 1], Skipped(cut_off_rows=1))


def test_header_rows_are_counted():
    table = read(HEADER.upper() + ROWS + HEADER)
    assert (table.seqnos.tolist(), table.skipped) == ([0, 1], Skipped(header_rows=2))


def test_a_header_with_the_columns_in_another_order_is_refused():
    with pytest.raises(InputError, match=r"Trace.0:1: the header has forward where backward belongs"):
        read(HEADER.replace("backward,forward", "forward,backward") + ROWS)


def test_after_a_restart_the_later_row_counts():
    table = read(ROWS + ROWS.replace(",51,", ",77,") + NEXT + "\n")
    assert (table["forward"].tolist(), table.skipped) == ([[50, 77, 52]], Skipped(repeated_rows=2))


def test_only_batches_that_every_rank_has_are_complete():
    other = (ROWS.splitlines()[1] + "\n" + NEXT + "\n").replace("Trace,0", "Trace,5")
    table = read(other, "", ROWS)
    assert (table.ranks.tolist(), table.seqnos.tolist(), table.incomplete_batches) == ([0, 5], [1], 2)
    assert (table["forward"].tolist(), table.skipped) == ([[51], [51]], Skipped(empty_files=1))


@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize("piece", [3, 1000])
@pytest.mark.parametrize(
    ("row", "problem"),
    [
        *((NEXT.replace("52", bad), "forward is .* not a number") for bad in ("oops", "nan", "NaN", "", "5 2")),
        (NEXT.replace("52", "-52"), "negative"),
        (NEXT.replace("52", "inf"), "too large"),
        (NEXT.replace("52", "9" * 30), "too large"),
        (NEXT.replace("Trace,0", "Trace,99999999"), "rank is .* too large"),
        (NEXT.replace("Trace,0,2", "Trace,0,2.5"), "seqno is .* not a whole number"),
        (NEXT[:-4], "has 12"),
        (NEXT + ",1", "has 14"),
        ("Killed", "has 1"),
    ],
)
def test_a_bad_row_is_refused_with_its_file_and_line(row, problem, piece):
    with pytest.raises(InputError, match=f"^Trace.0:3: .*{problem}"):
        read((ROWS + row + "\n" + ROWS).replace("\n", "\r\n"), piece=piece)


def test_a_file_without_lines_is_refused_early():
    with pytest.raises(InputError, match="over 4,096 characters"):
        TraceReader("Trace.0").feed(b"x" * 5000)


def test_a_long_line_is_refused_also_when_it_comes_whole():
    with pytest.raises(InputError, match=r"Trace.0:1: the line is over"):
        read("x" * 5000 + ROWS)


@given(st.binary(max_size=12), st.integers(0, len(ROWS)), st.integers(1, 40))
def test_damage_reads_the_same_in_any_pieces_and_never_crashes(damage, at, piece):
    def outcome(size):
        try:
            return read(ROWS[:at].encode() + damage + ROWS[at:].encode(), piece=size).values.tolist()
        except InputError as error:
            return str(error)

    assert outcome(piece) == outcome(1000)


ODD = [
    "",
    " 7 ",
    "+7",
    "-0",
    "7.",
    "1e3",
    "1E-1",
    "1_0",
    "0x7",
    "٧",
    "7\0",
    "\x0b7",
    '"7"',
    "9" * 19,
    "rank",
    "x" * 5000,
]


@pytest.mark.filterwarnings("ignore:loadtxt")
@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from(ODD)), max_size=2), st.integers(1, 40))
def test_a_row_reads_the_same_among_clean_rows_as_after_a_header(changes, piece):
    """NumPy reads the first kind of file, and Python the second."""
    fields = NEXT.split(",")
    for at, odd in changes:
        fields[at] = odd

    def outcome(start, size):
        try:
            return read(start + ROWS + ",".join(fields) + "\n", piece=size).values.tolist()
        except InputError as error:
            return str(error)

    assert outcome("\n", 1 << 20) == outcome(HEADER, 1 << 20) == outcome("\n", piece)
