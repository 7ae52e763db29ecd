"""The page's HTML template. Every value is escaped."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from bayesform.outputs.summary import PROBABILITY
from bayesform.report.drawing import GRID, build_drawing
from bayesform.report.tables import TABLE_WIDTHS


@cache
def load_template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["drawing"] = build_drawing
    environment.globals.update(grid_size=GRID, probability=f"{PROBABILITY:.0%}", table_widths=TABLE_WIDTHS)
    return environment.get_template("page.html")
