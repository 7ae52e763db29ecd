"""`bayesform export`."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bayesform.cli.options import Assignments, Data, Overwrite, Simulated, parse_assignments
from bayesform.errors import BayesformError


def export(
    target: Annotated[
        str, Parameter(help="A registry name, a YAML file, a formula, a saved fit or a run's directory.")
    ],
    /,
    *,
    data: Data = None,
    simulated: Simulated = False,
    assignments: Assignments = None,
    out: Annotated[Path, Parameter(help="The script. Its data go beside it, as Parquet.")] = Path("model.py"),
    overwrite: Overwrite = False,
) -> int:
    """Write a model as a standalone PyMC script. Nothing is sampled."""
    from bayesform.api import model
    from bayesform.engines.pymc.files import write_script
    from bayesform.spec.registry import SUFFIXES, entries

    is_saved = os.path.exists(target) and not target.lower().endswith(SUFFIXES) and target not in entries()  # noqa: PTH110 (a formula may be too long for Path.exists)
    if not is_saved:
        resolved = model(target, data, **parse_assignments(assignments, simulated)).resolved
    elif data or simulated or assignments:
        raise BayesformError("A saved fit is exported as it is. Leave out --data, --simulated and --set.")
    else:
        from bayesform.loading import load

        resolved = load(target).model.resolved
    script, rows = write_script(resolved, out, overwrite=overwrite)
    print(f"Wrote {script} and its data, {rows}.")
    return 0
