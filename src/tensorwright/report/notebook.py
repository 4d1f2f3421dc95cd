"""A page as an HTML fragment, in colours that read on light and dark themes."""

from collections.abc import Sequence
from html import escape

from tensorwright.report.page import Cell, Code, Page, Styled, Table, printable, styled

_CSS = {
    "plain": "",
    "strong": "font-weight:bold",
    "dim": "opacity:.6",
    "good": "color:#2a9d4a",
    "warn": "color:#c28400",
    "bad": "color:#e0443e",
}


def render(page: Page) -> str:
    parts = []
    for block in page.blocks:
        if isinstance(block, Table):
            header = [[Styled(title, "dim") for title in block.header]] if block.header else []
            rows = "".join(_row(row, block.align) for row in (*header, *block.rows))
            parts.append(f'<table style="font:inherit;border-collapse:collapse;margin:0">{rows}</table>')
        elif isinstance(block, Code):
            code = "\n".join(escape(printable(line)) for line in block.lines)
            parts.append(f'<pre style="margin:0 0 0 2ch">{code}</pre>')
        else:
            style = f"min-height:1em;margin-left:{block.indent}ch;{_CSS[block.style]}"
            parts.append(f'<div style="{style}">{escape(printable(block.text))}</div>')
    return f'<div style="font-family:monospace">{"".join(parts)}</div>'


def _row(row: Sequence[Cell], align: str) -> str:
    cells = []
    span = f' colspan="{len(align)}"' if len(row) == 1 else ""
    for cell, side in zip(map(styled, row), align, strict=False):
        style = f"white-space:pre;padding:0 2ch 0 0;text-align:{'right' if side == '>' else 'left'};{_CSS[cell.style]}"
        cells.append(f'<td{span} style="{style}">{escape(cell.text)}</td>')
    return f"<tr>{''.join(cells)}</tr>"
