"""A prototxt file as a tree that keeps every character, so that an edit changes only what it must."""

import codecs
import re
from collections.abc import Iterator

from msgspec import Struct

from rankwatch.errors import InputError
from rankwatch.text import printable

STRING = r""""(?:[^"\\\r\n]|\\[^\r\n])*+"|'(?:[^'\\\r\n]|\\[^\r\n])*+'"""
_STRING_OR_COMMENT = re.compile(rf"{STRING}|#[^\r\n]*")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|(.))")
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_NEWLINE = re.compile(r"\r\n|\r|\n")
_BOOLEANS = {"true": True, "True": True, "t": True, "1": True, "false": False, "False": False, "f": False, "0": False}


class Source(Struct, frozen=True):
    """The text that a tree was read from, for messages."""

    name: str
    text: str

    def error(self, offset: int, problem: str) -> InputError:
        lines = _NEWLINE.split(self.text[:offset])
        return InputError(printable(f"{self.name}, line {len(lines)}, column {len(lines[-1]) + 1}: {problem}"))

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"


class Node(Struct, eq=False):
    source: Source
    offset: int

    def error(self, problem: str) -> InputError:
        """An error that names this node's file, line and column."""
        return self.source.error(self.offset, problem)


class Scalar(Node, eq=False):
    """A number, a word or a string, as it was spelled."""

    raw: str

    def __str__(self) -> str:
        return self.raw

    def assign(self, value: str | int | bool) -> None:
        if isinstance(value, str):
            self.raw = '"' + re.sub(r'["\\\x00-\x1f\x7f\udc80-\udcff]', _escape, value) + '"'
        else:
            self.raw = str(value).lower()

    def text(self) -> str:
        """A string's content (adjacent strings are one), or else the word itself."""
        if self.raw[0] not in "\"'":
            return self.raw
        parts = (part[1:-1] for part in _STRING_OR_COMMENT.findall(self.raw) if part[0] != "#")
        data = b"".join(_ESCAPE.sub(_unescape, part.encode("utf-8", "surrogateescape")) for part in parts)
        return data.decode("utf-8", "surrogateescape")

    def integer(self) -> int:
        try:
            value = int(self.raw, 8 if re.fullmatch("-?0[0-7]+", self.raw) else 0)
        except ValueError:
            raise self.error(f"{self.raw[:40]} is not a whole number. Correct it.") from None
        if value.bit_length() > 64:
            raise self.error(f"{self.raw[:40]} is too large a number. Correct it.")
        return value

    def number(self) -> float:
        try:
            return float(re.sub(r"(?<=[\d.])[fF]$", "", self.raw))
        except ValueError:
            raise self.error(f"{self.raw[:40]} is not a number. Correct it.") from None

    def boolean(self) -> bool:
        if self.raw not in _BOOLEANS:
            raise self.error(f"{self.raw[:40]} is neither true nor false. Correct it.")
        return _BOOLEANS[self.raw]


class Item(Struct, eq=False):
    """A value in a list, with the blanks and comments around it."""

    before: str
    value: "Scalar | Block"
    after: str


class Items(Struct, eq=False):
    """`[a, b]`: short for repeating a field."""

    items: list[Item]
    tail: str = ""

    def __str__(self) -> str:
        return "[" + ",".join(f"{item.before}{item.value}{item.after}" for item in self.items) + self.tail + "]"


class Field(Struct, eq=False):
    before: str  # blanks and comments
    name: str
    colon: str  # with the blanks and comments around it
    value: "Scalar | Block | Items"
    separator: str = ""

    def __str__(self) -> str:
        return f"{self.before}{self.name}{self.colon}{self.value}{self.separator}"

    def values(self) -> list["Scalar | Block"]:
        return [item.value for item in self.value.items] if isinstance(self.value, Items) else [self.value]


class Block(Node, eq=False):
    """The fields between `{}` or `<>`, or those of a whole file."""

    opener: str = ""
    fields: list[Field] = []
    tail: str = ""
    closer: str = ""

    def __str__(self) -> str:
        return self.opener + "".join(map(str, self.fields)) + self.tail + self.closer

    def _values(self, name: str) -> Iterator["Scalar | Block"]:
        return (value for entry in self.fields if entry.name == name for value in entry.values())

    def scalars(self, name: str) -> list[Scalar]:
        return [value for value in self._values(name) if isinstance(value, Scalar)]

    def blocks(self, name: str) -> list["Block"]:
        return [value for value in self._values(name) if isinstance(value, Block)]

    def block(self, name: str) -> "Block":
        """The block of that name; an empty one, which is no part of the file, if there is none."""
        return next(iter(self.blocks(name)), Block(self.source, self.offset))

    def texts(self, name: str) -> list[str]:
        return [scalar.text() for scalar in self.scalars(name)]

    def text(self, name: str) -> str:
        return found[-1].text() if (found := self.scalars(name)) else ""

    def integer(self, name: str, default: int) -> int:
        return found[-1].integer() if (found := self.scalars(name)) else default

    def number(self, name: str, default: float) -> float:
        return found[-1].number() if (found := self.scalars(name)) else default

    def boolean(self, name: str, default: bool) -> bool:
        return found[-1].boolean() if (found := self.scalars(name)) else default

    def walk(self) -> Iterator[tuple[str, "Block"]]:
        """Every block below this one, with its field's name, in the file's order."""
        for entry in self.fields:
            for value in entry.values():
                if isinstance(value, Block):
                    yield entry.name, value
                    yield from value.walk()

    def set(self, name: str, value: str | int | bool) -> None:
        """Give a field this value, adding the field if it is missing."""
        if not self.scalars(name):
            self._append(name, ": ", Scalar(self.source, self.offset, ""))
        for scalar in self.scalars(name):
            scalar.assign(value)

    def ensure_block(self, name: str) -> "Block":
        if not self.blocks(name):
            self._append(name, " ", Block(self.source, self.offset, "{", [], " ", "}"))
        return self.block(name)

    def remove(self, block: "Block") -> None:
        """Take out one of this block's blocks. The comments before it stay."""
        for entry in list(self.fields):
            if entry.value is block:
                self._replace(entry, entry.before if "#" in entry.before else "")
            elif isinstance(entry.value, Items):
                entry.value.items = [item for item in entry.value.items if item.value is not block]

    def comment_out(self, name: str) -> None:
        """Turn every field of that name into a comment."""
        for entry in [entry for entry in self.fields if entry.name == name]:
            lines = _NEWLINE.split(str(entry).removeprefix(entry.before))
            self._replace(entry, entry.before + "".join(f"# {line}{self.source.newline}" for line in lines))

    def _replace(self, entry: Field, filler: str) -> None:
        index = self.fields.index(entry)
        del self.fields[index]
        if index < len(self.fields):
            # The blank keeps a word before the gap apart from the name after it.
            self.fields[index].before = filler + self.fields[index].before or " "
        else:
            self.tail = filler + self.tail

    def _append(self, name: str, colon: str, value: "Scalar | Block") -> None:
        """Add a field at the end, laid out like its neighbours, and after any comment on the last one."""
        newline, content = self.source.newline, self.tail.rstrip()
        self.tail = self.tail[len(content) :]
        neighbour = _NEWLINE.split(self.fields[-1].before) if self.fields else [""]
        if not self.opener:
            gap = newline if self.fields or content else ""
        elif len(neighbour) > 1:
            gap = newline + neighbour[-1]
        elif len(closing := _NEWLINE.split(self.tail)) > 1:
            gap = newline + closing[-1] + "  "
        else:
            gap = " "
        self.fields.append(Field(content + gap, name, colon, value))


class Document(Struct, eq=False):
    """A whole file."""

    root: Block
    encoding: str
    mark: bytes  # the byte order mark, if any

    def to_bytes(self) -> bytes:
        """The file in its own encoding: the bytes that were read, where nothing was edited."""
        return self.mark + codecs.encode(str(self.root), self.encoding, "surrogateescape")

    def for_caffe(self) -> bytes:
        """The file as Caffe can read it: UTF-8, no byte order mark, and no line that ends in a bare CR."""
        return re.sub("\r(?!\n)", "\n", str(self.root)).encode("utf-8", "surrogateescape")


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    return "\\" + character if character in '"\\' else f"\\{ord(character) & 0xFF:03o}"


def _unescape(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, code_point, other = match.groups()
    if code_point:
        return chr(int(code_point, 16)).encode("utf-8", "replace")
    if other:
        return bytes([_ESCAPED.get(other[0], other[0])])
    return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])
