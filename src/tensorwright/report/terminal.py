"""A page as text."""

from collections.abc import Iterator
from textwrap import wrap

import click

from tensorwright.report.page import Code, Page, Style, Styled, Table, printable, styled

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red"}
_GUTTER = 2
_NARROWEST_NAMES = 16


def render(page: Page, width: int, colour: bool) -> str:
    lines: list[list[Styled]] = []
    for block in page.blocks:
        if isinstance(block, Table):
            lines += _table(block, width)
        elif isinstance(block, Code):
            lines += [[Styled(f"  {printable(line)}", "plain")] for line in block.lines]
        else:
            margin = " " * block.indent
            parts = wrap(printable(block.text), width - block.indent, break_long_words=False, break_on_hyphens=False)
            lines += [[Styled(margin + part, block.style)] for part in parts] or [[]]
    return "\n".join("".join(_paint(*span) if colour else span.text for span in line).rstrip() for line in lines)


def _paint(text: str, style: Style) -> str:
    if style == "plain" or not text.strip():
        return text
    return click.style(text, fg=_COLOURS.get(style), bold=style == "strong" or None, dim=style == "dim" or None)


def _table(table: Table, width: int) -> Iterator[list[Styled]]:
    """Nothing is cut. A name that would push the other columns off the screen gets a line of its own."""
    rows = [[styled(cell) for cell in row] for row in table.rows]
    if table.header:
        rows.insert(0, [Styled(title, "dim") for title in table.header])
    widths = [0] * len(table.align)
    for row in rows:
        for k, cell in enumerate(row if len(row) > 1 else ()):
            widths[k] = max(widths[k], len(cell.text))
    room = max(_NARROWEST_NAMES, width - sum(w + _GUTTER for w in widths[1:] if w))
    if widths[0] > room:
        widths[0] = max((len(row[0].text) for row in rows if len(row) > 1 and len(row[0].text) <= room), default=2)
    for row in rows:
        if len(row) > 1 and len(row[0].text) > widths[0]:
            yield [row[0]]
            row[0] = Styled("", "plain")
        yield [
            Styled(" " * (_GUTTER if k else 0) + format(cell.text, f"{table.align[k]}{widths[k] or ''}"), cell.style)
            for k, cell in enumerate(row)
            if widths[k] or not k
        ]
