"""`bayesform verify`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from bayesform.cli import DISAGREEMENT, NOT_CONVERGED
from bayesform.cli.options import Assignments, Data, Overwrite, Seed, Simulated, Target, parse_assignments


def verify(
    target: Target,
    /,
    *,
    against: Annotated[
        str | None, Parameter(help="A Python file with a PyMC model, which is run, or a built-in example.")
    ] = None,
    data: Data = None,
    simulated: Simulated = False,
    engine: Annotated[Literal["auto", "native", "bambi"] | None, Parameter(help="Our engine.")] = None,
    assignments: Assignments = None,
    seed: Seed = None,
    out: Annotated[Path | None, Parameter(help="A directory for the table and the forest plot.")] = None,
    overwrite: Overwrite = False,
) -> int:
    """Fit a model and a hand-written PyMC model, and compare every parameter."""
    from bayesform.api import model

    keywords: dict[str, Any] = {"seed": seed} | parse_assignments(assignments, simulated)
    keywords["engine"] = engine or keywords.get("engine")
    bayesform_model = model(target, data, **keywords)
    # PyMC takes seconds to import, so invalid input is rejected first.
    from bayesform.verification import check

    result = check.verify(bayesform_model, against=against, out=out, overwrite=overwrite)
    print(result)
    print(
        f"\nThe table and the forest plot are in {out}." if out else "\nFor the forest plot, add --out DIR."
    )
    if result.passed:
        return 0
    return NOT_CONVERGED if result.unconverged and not result.unmatched else DISAGREEMENT
