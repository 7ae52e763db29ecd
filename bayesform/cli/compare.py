"""bayesform compare"""

from pathlib import Path
from typing import Literal

from bayesform.cli import NOT_CONVERGED
from bayesform.cli.destination import check_destination, write_result
from bayesform.cli.options import Overwrite


def compare(
    *saved_fits: Path,
    method: Literal["loo", "kfold", "holdout"] | None = None,
    data: Path | None = None,
    k: int | None = None,
    by: str | None = None,
    seed: int = 0,
    out: Path | None = None,
    overwrite: Overwrite = False,
) -> int:
    """Rank fits by how well they predict.

    Parameters
    ----------
    saved_fits
        Two or more saved fits or runs' directories, or the directory of one run of several models.
    method
        loo by default. holdout scores --data, or else the rows that the runs held out.
    data
        Rows that no fit has seen, to score them on.
    k
        The number of folds (10).
    by
        A column whose groups stay whole in the folds.
    seed
        For the folds.
    out
        Also write the table to a .csv, .tsv or .parquet file.
    """
    from bayesform.cli.saved_fits import list_fit_paths, load_batch
    from bayesform.errors import BayesformError
    from bayesform.results import comparison
    from bayesform.results.display import format_sections
    from bayesform.runs.printing import build_table_sections

    paths = list_fit_paths(saved_fits) if saved_fits else []
    if len(paths) < 2:
        raise BayesformError("Name two or more different fits, as in: bayesform compare small.fit large.fit")
    check_destination(out, overwrite, [*paths, data])
    fits = dict(load_batch(saved_fits))
    table = comparison.compare(fits, method, data=data, k=k, by=by, seed=seed)
    is_simulated = any(fit.posterior.model.simulated for fit in fits.values())
    print(
        format_sections(
            [*build_table_sections("comparison", table), "The data are simulated." * is_simulated]
        )
    )
    if out:
        write_result(table.assign(data="simulated") if is_simulated else table, out, overwrite)
    return 0 if all(fit.converged for fit in fits.values()) else NOT_CONVERGED
