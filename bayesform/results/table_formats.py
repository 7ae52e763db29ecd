"""A table of text and its note as Markdown, LaTeX, HTML or a workbook. Users' text is escaped."""

# ruff: noqa: RUF001 (the Greek letters are meant)

import re
from collections.abc import Callable
from html import escape
from io import BytesIO

import pandas as pd

type Cells = list[list[str]]
"""Rows of text, the header first."""

MARKDOWN_SPECIAL = re.compile(r"[\\`*_{}\[\]<>|~&$!#^@]")
# pdfLaTeX stops at these characters unless they are written as mathematics.
LATEX_SYMBOLS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta",
    "η": "eta", "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu",
    "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho", "σ": "sigma", "τ": "tau",
    "υ": "upsilon", "φ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega", "Γ": "Gamma",
    "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega", "≤": "leq", "≥": "geq", "≠": "neq",
    "≈": "approx", "∞": "infty",
}  # fmt: skip
# Brackets and stars are braced, since the \\ that ends the previous row would take them as its argument.
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {character: f"$\\{name}$" for character, name in LATEX_SYMBOLS.items()}
    | {"\N{MINUS SIGN}": "$-$"}
    | {chr(ord("\N{SUBSCRIPT ZERO}") + digit): f"$_{digit}$" for digit in range(10)}
)


def _escape_cells(cells: Cells, escape_text: Callable[[str], str]) -> Cells:
    """Only the header and the first column hold users' text."""
    header, *rows = cells
    return [list(map(escape_text, header)), *([escape_text(row[0]), *row[1:]] for row in rows)]


def _encode_markdown(cells: Cells, note: str) -> bytes:
    def escape_text(text: str) -> str:
        return MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)

    header, *rows = _escape_cells(cells, escape_text)
    lines = [f"| {' | '.join(row)} |" for row in (header, [":--", *["--:"] * (len(header) - 1)], *rows)]
    return "\n".join([*lines, "", escape_text(note), ""]).encode()


def _encode_latex(cells: Cells, note: str) -> bytes:
    header, *rows = _escape_cells(cells, lambda text: text.translate(LATEX_ESCAPES))
    table = pd.DataFrame(
        [[row[0], *(cell.replace("-", "$-$") for cell in row[1:])] for row in rows], columns=header
    )
    tabular = table.to_latex(index=False, escape=False, column_format="l" + "r" * (len(header) - 1))
    return f"% Needs \\usepackage{{booktabs}}.\n{tabular}\n{note.translate(LATEX_ESCAPES)}\n".encode()


def _encode_html(cells: Cells, note: str) -> bytes:
    with pd.option_context("display.max_colwidth", None):
        table = pd.DataFrame(cells[1:], columns=cells[0]).to_html(index=False, border=0, justify="left")
    style = "table{border-collapse:collapse;border-block:2px solid}thead{border-bottom:1px solid}"
    style += "td,th{padding:.2em .8em}"
    head = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Estimates</title>\n<style>{style}</style>'
    return f"{head}\n{table}\n<p>{escape(note)}</p>\n".encode()


def _encode_workbook(cells: Cells, note: str) -> bytes:
    buffer = BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        pd.DataFrame(cells).to_excel(writer, sheet_name="Estimates", index=False, header=False)
        sheet = writer.sheets["Estimates"]
        for column, texts in zip(sheet.columns, zip(*cells, strict=True), strict=True):
            sheet.column_dimensions[column[0].column_letter].width = min(max(map(len, texts)) + 2, 60)
            for cell in column:
                cell.data_type = "s"  # Text that starts with = would otherwise be a formula.
        sheet.cell(len(cells) + 2, 1, note)
    return buffer.getvalue()


ENCODERS: dict[str, Callable[[Cells, str], bytes]] = {
    ".md": _encode_markdown, ".tex": _encode_latex, ".html": _encode_html, ".xlsx": _encode_workbook,
}  # fmt: skip
