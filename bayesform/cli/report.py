"""bayesform report and bayesform table"""

from pathlib import Path
from typing import Literal

from bayesform.cli import NOT_CONVERGED
from bayesform.cli.options import Flag, Overwrite
from bayesform.errors import BayesformError, format_list


def report(*saved_fits: Path, out: Path | None = None, overwrite: Overwrite = False) -> int:
    """Write the HTML report of a saved fit, or of several with their comparison.

    Parameters
    ----------
    saved_fits
        Saved fits or runs' directories, or the directory of one run of several models.
    out
        The page to write. By default, the fit's name with .html, or report.html in a run's directory.
    """
    from bayesform.cli.saved_fits import list_fit_paths, load_batch
    from bayesform.loading import load

    paths, first = list_fit_paths(saved_fits), saved_fits[0]
    if out is None and len(saved_fits) > 1:
        raise BayesformError("A report of several fits needs a name. Give --out, as in --out report.html.")
    out = out or (first / "report.html" if first.is_dir() else first.with_suffix(".html"))
    for path in paths:
        if out.exists() and path.exists() and out.samefile(path):
            raise BayesformError(f"The report would replace the fit {path}. Give --out another name.")
    if paths == [first]:
        fit = load(first)
        print(f"Wrote {fit.report(out, overwrite=overwrite)}\n{fit.verdict}")
        return 0 if fit.converged else NOT_CONVERGED
    batch = load_batch(saved_fits)
    print(f"Wrote {batch.report(out, overwrite=overwrite)}")
    if unconverged := [name for name, fit in batch.items() if not fit.converged]:
        print(f"NOT CONVERGED: {format_list(unconverged)}.")
    return NOT_CONVERGED if unconverged else 0


def write_table(
    *saved_fits: Path,
    out: Path,
    parameters: tuple[str, ...] = (),
    kind: tuple[Literal["fixed", "scale", "correlation", "level", "basis"], ...] = (),
    interval: Literal["eti", "hdi"] = "eti",
    prob: float = 0.95,
    exponentiate: Flag = False,
    label: tuple[str, ...] = (),
    digits: int | None = None,
    overwrite: Overwrite = False,
) -> int:
    """Write fits' estimates side by side, as a table for a paper.

    Parameters
    ----------
    saved_fits
        Saved fits or runs' directories, or the directory of one run of several models.
    out
        A .md, .tex, .html or .xlsx file.
    parameters
        A parameter to include. Repeat it for more.
    kind
        A kind of parameter to include. Repeat it for more. By default fixed, scale and correlation.
    interval
        Equal-tailed or highest-density intervals.
    prob
        The intervals' probability.
    exponentiate
        Exponentiate the fixed effects and levels.
    label
        PARAMETER=TEXT, to rename a row. Repeat it for more.
    digits
        The number of decimals.
    """
    from bayesform.cli.saved_fits import load_batch
    from bayesform.results.publication import write_estimates

    batch = load_batch(saved_fits)
    write_estimates(
        batch, out, parameters=parameters, kind=kind, interval=interval, prob=prob, exponentiate=exponentiate,
        labels=dict(map(_split_label, label)), digits=digits, overwrite=overwrite,
    )  # fmt: skip
    print(f"Wrote {out}")
    return 0 if batch.converged else NOT_CONVERGED


def _split_label(text: str) -> tuple[str, str]:
    """At the first = outside brackets, since a name such as bs(x, df=4)[0] may have one inside."""

    depth = 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "=" and depth == 0:
            return text[:index], text[index + 1 :]
    raise BayesformError(f"--label takes PARAMETER=TEXT, such as 'dose=Dose (mg)', not '{text}'.")
