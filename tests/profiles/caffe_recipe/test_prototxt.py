import codecs
import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError
from rankwatch.profiles.caffe_recipe.prototxt import MAX_BYTES, parse

PUBLIC = Path(__file__).parents[4] / "shared/data/public/prototxt"

gaps = st.sampled_from([" ", "\n", "\r\n", "\t", "\r", "  # a { comment: 'é\n", "\n\n#\r\n  "])
names = st.sampled_from(["a", "layer", "x_1", "[site.pkg.Thing.ext]", "[ example.test/a.B ]"])
scalars = st.sampled_from(["1", "-2.5e-3f", ".5", "0x1F", "TEST", "-inf", '"a#b"', r"'it\'s'", '"a" # c\n "b"', '""'])


def joined(*parts):
    return st.tuples(*(st.just(part) if isinstance(part, str) else part for part in parts)).map("".join)


def fields_of(values):
    lists = st.lists(joined(gaps, values, gaps), max_size=3).map(lambda items: f"[{','.join(items)}]")
    field = joined(gaps, names, st.sampled_from([":", " : "]), values | lists, st.sampled_from(["", ",", " ;"]))
    return joined(st.lists(field, max_size=4).map("".join), gaps)


documents = fields_of(
    st.recursive(scalars, lambda v: joined("{", fields_of(v), "}") | joined("<", fields_of(v), ">"), max_leaves=6)
)


def edited(text, edit):
    document = parse(text.encode(), "f")
    edit(document.root)
    return document.to_bytes().decode()


@given(documents, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]))
def test_no_edit_gives_the_same_bytes(text, encoding):
    data = text.encode(encoding)
    assert parse(data, "f").to_bytes() == data


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public prototxt files are not here")
def test_published_files_give_the_same_bytes():
    files = list(PUBLIC.iterdir())
    assert files
    for file in files:
        assert parse(file.read_bytes(), file.name).to_bytes() == file.read_bytes()


@given(documents, st.text())
def test_a_value_set_in_any_block_reads_back(text, value):
    document = parse(text.encode(), "f")
    for block in [document.root, *(block for _, block in document.root.walk())]:
        block.set("added", value)
    again = parse(document.for_caffe(), "f").root
    assert {block.text("added") for block in [again, *(block for _, block in again.walk())]} == {value}


@given(documents)
def test_removing_fields_leaves_the_others(text):
    root = parse(text.encode(), "f").root
    kept = root.texts("x_1")
    for block in root.blocks("layer"):
        root.remove(block)
    root.comment_out("a")
    again = parse(str(root).encode(), "f").root
    assert (again.texts("x_1"), again.blocks("layer"), again.texts("a")) == (kept, [], [])


@given(documents, st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3))
def test_damage_is_read_losslessly_or_refused(text, at, cut, junk):
    data = text.encode()[:at] + junk + text.encode()[at + cut :]
    with contextlib.suppress(InputError):
        assert parse(data, "f").to_bytes() == data


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a: 1\r\nb: "open\r\n', "line 2, column 4: this string is not closed"),
        ("a {\n  b { c: 1 }\n", "line 1, column 3: this { is never closed"),
        ("a { b: 1 >", "line 1, column 10: expected a field's name, found '>'"),
        ("a: 1\n}", "line 2, column 1: expected a field's name"),
        ("base_lr 0.1", "line 1, column 9: expected ':' or '{' after base_lr"),
        ("a: [1 2]", "line 1, column 7: expected ',' or ']'"),
        ("a: 1.2.3", "line 1, column 4: expected a value"),
        ("a:", "line 1, column 3: expected a value, found the end of the file"),
        ("a{" * 10_000, "nested more than 64 deep"),
        ("a:[{" * 10_000, "nested more than 64 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_syntax_error_names_its_place(text, message):
    with pytest.raises(InputError) as error:
        parse(text.encode(), "net.prototxt")
    assert str(error.value).startswith("net.prototxt, line ")
    assert message in str(error.value)


def test_a_huge_file_is_refused():
    with pytest.raises(InputError, match="too large"):
        parse(b" " * (MAX_BYTES + 1), "f")


def test_values():
    root = parse(rb"""s: "a\tb" 'c\303\251\x41' n: 010 h: 0x10 e: 1e-3f b: True d: [1, 2] d: 3""", "f").root
    assert (root.text("s"), root.integer("n", 0), root.integer("h", 0)) == ("a\tbcéA", 8, 16)
    assert (root.number("e", 0), root.boolean("b", False), root.texts("d")) == (0.001, True, ["1", "2", "3"])
    with pytest.raises(InputError, match=r"column 4: .* is not a whole number"):
        root.integer("s", 0)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("p { n : 1 # old\n}", "p { n : 2 # old\n}"),
        ("p { a: 1 }", "p { a: 1 n: 2 }"),
        ("p {\r\n\ta: 1 # about a\r\n}\r\n", "p {\r\n\ta: 1 # about a\r\n\tn: 2\r\n}\r\n"),
        (" p <\n >", " p <\n   n: 2\n >"),
        ("a: 1 # no newline", "a: 1 # no newline\np { n: 2 }"),
    ],
)
def test_an_edit_follows_the_layout(before, after):
    assert edited(before, lambda root: root.ensure_block("p").set("n", 2)) == after


def test_caffe_gets_plain_utf8():
    assert parse("# é\ra: 1\r\n".encode("utf-16"), "f").for_caffe() == "# é\na: 1\r\n".encode()
    assert parse(codecs.BOM_UTF8 + b"a: 1 # \xe9", "f").for_caffe() == b"a: 1 # \xe9"
