"""A report for people, before it is text or HTML. Strings here are raw: each rendering escapes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

Style: TypeAlias = Literal["plain", "strong", "dim", "good", "warn", "bad"]


class Styled(NamedTuple):
    text: str
    style: Style


Cell: TypeAlias = str | Styled


class Paragraph(NamedTuple):
    text: str
    style: Style
    indent: int


class Table(NamedTuple):
    header: Sequence[str]  # empty for none
    rows: Sequence[Sequence[Cell]]  # a row may be short
    align: str  # "<" or ">" for each column; the first should hold the names, which may be long


class Code(NamedTuple):
    lines: Sequence[str]  # never wrapped, so that they can be pasted


@dataclass
class Page:
    blocks: list[Paragraph | Table | Code] = field(default_factory=list)

    def say(self, text: str, style: Style = "plain", indent: int = 0) -> None:
        self.blocks.append(Paragraph(text, style, indent))

    def gap(self) -> None:
        self.say("")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]], align: str) -> None:
        self.blocks.append(Table(header, rows, align))

    def code(self, *lines: str) -> None:
        self.blocks.append(Code(lines))


def styled(cell: Cell) -> Styled:
    """A cell with its text made safe to show."""
    return Styled(printable(cell), "plain") if isinstance(cell, str) else Styled(printable(cell.text), cell.style)


def printable(text: str) -> str:
    """Text from a file, with control and direction characters spelt out so that they cannot act."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
