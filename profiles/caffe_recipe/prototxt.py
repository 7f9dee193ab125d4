"""Reads protobuf's text format with no schema, since sites extend Caffe's.

protobuf's own reader needs the schema, and drops comments and layout.
"""

import codecs
import re

from rankwatch.errors import InputError
from rankwatch.files import wide_encoding
from rankwatch.profiles.caffe_recipe.tree import STRING, Block, Document, Field, Item, Items, Scalar, Source

MAX_BYTES = 8 << 20
MAX_DEPTH = 64

_GAP = r"(?:[ \t\r\n\f\v]++|#[^\r\n]*+)*+"
_BLANKS = re.compile(_GAP)
_NAME = re.compile(r"\w+|\[[ \t]*[\w./-]+[ \t]*\]", re.ASCII)
_COLON = re.compile(rf"{_GAP}(:{_GAP})?")
_SEPARATOR = re.compile(rf"(?:{_GAP}[,;])?")
_SCALAR = re.compile(
    rf"(?:{STRING})(?:{_GAP}(?:{STRING}))*+"
    r"|-?[ \t]*(?:0[xX][0-9a-fA-F]++|(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?[fF]?|[A-Za-z_]\w*+)(?![\w.])",
    re.ASCII,
)
_CLOSERS = {"{": "}", "<": ">"}
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def parse(data: bytes, name: str) -> Document:
    """Read a prototxt file. `name` stands for it in errors, which give the line and the column."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES >> 20} MB, too large for a prototxt file. Check the path.")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS[mark] if mark else wide_encoding(data[:2]) or "utf-8"
    try:
        text = data[len(mark) :].decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not text. Check the path, or save it as UTF-8.") from None
    return Document(_Parser(Source(name, text)).block("", 0), encoding, mark)


class _Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.at = 0

    def take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.source.text, self.at)
        if match is None:
            return ""
        self.at = match.end()
        return match[0]

    def peek(self) -> str:
        return self.source.text[self.at : self.at + 1]

    def expected(self, what: str) -> InputError:
        rest = self.source.text[self.at : self.at + 20].split()
        found = repr(rest[0]) if rest else "the end of the file"
        return self.source.error(self.at, f"expected {what}, found {found}. Correct the file.")

    def block(self, opener: str, depth: int) -> Block:
        block = Block(self.source, self.at, opener, closer=_CLOSERS.get(opener, ""))
        if depth > MAX_DEPTH:
            raise block.error(f"blocks are nested more than {MAX_DEPTH} deep. Look for missing closing braces.")
        self.at += len(opener)
        while True:
            blanks = self.take(_BLANKS)
            if self.peek() == block.closer:
                block.tail = blanks
                self.at += len(block.closer)
                return block
            if not self.peek():
                raise block.error(f"this {opener} is never closed. Add the missing {block.closer}.")
            block.fields.append(self.field(blanks, depth))

    def field(self, before: str, depth: int) -> Field:
        if not (name := self.take(_NAME)):
            raise self.expected("a field's name")
        colon = _COLON.match(self.source.text, self.at)
        assert colon
        self.at = colon.end()
        if not colon[1] and self.peek() not in ("{", "<", "["):
            raise self.expected(f"':' or '{{' after {name[:40]}")
        value = self.items(depth) if self.peek() == "[" else self.value(depth)
        return Field(before, name, colon[0], value, self.take(_SEPARATOR))

    def value(self, depth: int) -> Scalar | Block:
        if self.peek() in _CLOSERS:
            return self.block(self.peek(), depth + 1)
        start = self.at
        if raw := self.take(_SCALAR):
            return Scalar(self.source, start, raw)
        if self.peek() in ('"', "'"):
            raise self.source.error(start, "this string is not closed on its line. Add the missing quote.")
        raise self.expected("a value")

    def items(self, depth: int) -> Items:
        items: list[Item] = []
        while True:
            self.at += 1  # past the bracket or the comma
            before = self.take(_BLANKS)
            if not items and self.peek() == "]":
                self.at += 1
                return Items([], before)
            items.append(Item(before, self.value(depth), self.take(_BLANKS)))
            if self.peek() == "]":
                self.at += 1
                return Items(items)
            if self.peek() != ",":
                raise self.expected("',' or ']'")
