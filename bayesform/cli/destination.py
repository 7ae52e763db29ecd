"""The table that a command writes to --out, or else to standard output."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bayesform.errors import BayesformError

if TYPE_CHECKING:
    import pandas as pd


def check_destination(out: Path | None, overwrite: bool, inputs: list[Path | None]) -> None:
    """Raise, before any computation, if `out` is one of `inputs` or exists without `overwrite`."""
    if out is None or not out.exists():
        return
    if any(path and path.exists() and out.samefile(path) for path in inputs):
        raise BayesformError(f"{out} is one of the inputs. Give --out another name.")
    if not overwrite:
        raise BayesformError(f"{out} already exists. Choose another name, or replace it with --overwrite.")


def write_result(table: pd.DataFrame, out: Path | None, overwrite: bool) -> None:
    from bayesform.utils.writing import format_csv, write_table

    if out is None:
        sys.stdout.write(format_csv(table).replace("\r\n", "\n"))
    else:
        write_table(table, out, overwrite=overwrite)
        print(f"Wrote {len(table):,} rows to {out}")
