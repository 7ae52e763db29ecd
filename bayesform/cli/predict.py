"""bayesform predict"""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from bayesform.cli import NOT_CONVERGED
from bayesform.cli.destination import check_destination, write_result
from bayesform.cli.options import Flag, Overwrite, parse_assignments


def predict(
    saved_fit: Path,
    data: Path | None = None,
    /,
    *,
    kind: str = "mean",
    new_levels: Literal["error", "sample", "average"] = "error",
    confirm_new: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    population: Flag = False,
    prior: Flag = False,
    prob: float = 0.95,
    seed: int | None = None,
    keep: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    read: Annotated[list[str] | None, Parameter(name="--set", json_list=False)] = None,
    out: Path | None = None,
    overwrite: Overwrite = False,
) -> int:
    """Predict new rows from a saved fit.

    Parameters
    ----------
    saved_fit
        A saved fit, or a run's directory.
    data
        The rows to predict. By default, the rows fitted.
    kind
        mean, link, response (a new observation), or a parameter of the family.
    new_levels
        What to do with a group that the fit has not seen.
    confirm_new
        A level that is new although it looks like a known one; '*' for all. May be repeated.
    population
        Leave out the effects of groups.
    prior
        Predict from the priors alone.
    prob
        The interval's probability.
    seed
        For new responses and new levels. By default, the fit's.
    keep
        A column of the data to copy beside the predictions, such as an ID. May be repeated.
    read
        KEY=VALUE: how to read the data, where that differs from the training file. May be repeated.
    out
        A .csv, .tsv or .parquet file. By default, CSV goes to standard output.
    """
    from bayesform.loading import load
    from bayesform.outputs.tables import flatten_columns
    from bayesform.spec.request import CLEARED

    check_destination(out, overwrite, [saved_fit, data])
    fit, confirmed = load(saved_fit), confirm_new or []
    model = fit.posterior.model
    read_options = {
        key: None if value is CLEARED else value for key, value in parse_assignments(read, False).items()
    }
    options: dict[str, Any] = {
        "kind": kind, "new_levels": new_levels, "confirm_new": "*" in confirmed or confirmed,
        "groups": not population, "prob": prob, "read": read_options, "keep": keep or (),
    }  # fmt: skip
    if prior:
        draws, seed = fit.posterior.sample_count, fit.posterior.resolve_seed(seed)
        table = fit.model.prior_predict(data, draws=draws, seed=seed, **options)
    else:
        table = fit.predict(data, seed=seed, **options)
    table = flatten_columns(table)
    write_result(table.assign(data="simulated") if model.simulated else table, out, overwrite)
    return 0 if fit.converged or prior else NOT_CONVERGED
