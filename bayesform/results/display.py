"""The same sections as terminal text or as notebook HTML."""

import textwrap
from collections.abc import Sequence
from html import escape

type Grid = Sequence[Sequence[str]]
type Section = str | Grid

WIDTH = 100
# A control character in a level's name must not move the cursor or restyle the terminal.
VISIBLE = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def format_sections(sections: Sequence[Section]) -> str:
    return "\n\n".join(_format_paragraph(s) if isinstance(s, str) else _format_grid(s) for s in sections if s)


def _format_paragraph(text: str) -> str:
    return "\n".join(
        textwrap.fill(line.translate(VISIBLE), WIDTH, break_on_hyphens=False, break_long_words=False)
        for line in text.splitlines()
    )


def _is_numeric(grid: Grid, column: int) -> bool:
    return (
        column > 0 and all(row[column].lstrip("-")[:1] in "0123456789" for row in grid[1:]) and not grid[0][0]
    )


def _format_grid(grid: Grid) -> str:
    grid = [[cell.translate(VISIBLE) for cell in row] for row in grid]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    pads = [str.rjust if _is_numeric(grid, column) else str.ljust for column in range(len(widths))]
    lines = (
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in grid
    )
    return "\n".join(line.rstrip() for line in lines)


def render_html(sections: Sequence[Section]) -> str:
    parts = (
        f"<p>{escape(s).replace('\n', '<br>')}</p>" if isinstance(s, str) else _render_table(s)
        for s in sections
        if s
    )
    # The classes keep notebooks from reading $...$ in a level's name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _render_table(grid: Grid) -> str:
    sides = ["right" if _is_numeric(grid, column) else "left" for column in range(len(grid[0]))]
    rows = (
        "".join(
            f'<td style="text-align:{side}">{escape(cell)}</td>'
            for side, cell in zip(sides, row, strict=True)
        )
        for row in grid
    )
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


class Printable:
    def _build_sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return format_sections(self._build_sections())

    def _repr_html_(self) -> str:
        return render_html(self._build_sections())
