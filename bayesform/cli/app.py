"""Every command by name. Each is imported only when it is asked for."""

import io
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from bayesform import __version__
from bayesform.errors import BayesformError

COMMANDS = {
    "run": ("run:run", "Fit a registry entry or YAML file, and write its results to a directory."),
    "fit": ("run:fit", "Fit a formula to a data file."),
    "backtest": ("run:backtest", "Refit at successive dates, and score the forecasts."),
    "list": ("describe:list_entries", "List the registry's entries."),
    "show": ("describe:show", "Print a model, each of its priors and where that came from."),
    "check": ("describe:check", "Validate a model against its data, without sampling."),
    "predict": ("predict:predict", "Predict new rows from a saved fit."),
    "compare": ("compare:compare", "Rank fits by how well they predict."),
    "report": ("report:report", "Write the HTML report of one or more saved fits."),
    "table": ("report:write_table", "Write fits' estimates side by side, for a paper."),
    "verify": ("verify:verify", "Check a fit against a hand-written PyMC model."),
    "export": ("export:export", "Write a model as a standalone PyMC script."),
    "schema": ("describe:schema", "Print the JSON Schema of YAML files, for editors."),
}

app = App(
    name="bayesform",
    help="Bayesian regression from one formula.",
    help_epilogue="Exit codes: 0 done; 1 verify found a disagreement; 2 bad input; 3 not converged.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=()),
)
for position, (name, (function, summary)) in enumerate(COMMANDS.items()):
    app.command(f"bayesform.cli.{function}", name=name, help=summary, sort_key=position)


def dispatch_command(arguments: Sequence[str]) -> int:
    """Run the command that `arguments` name. A usage error is bad input like any other."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A level's name must not crash a terminal or pipe whose encoding lacks one of its letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(list(arguments), print_error=False, exit_on_error=False)
    except CycloptsError as error:
        scope = f"{arguments[0]} " if arguments and arguments[0] in COMMANDS else ""
        raise BayesformError(f"{' '.join(str(error).split())} See: bayesform {scope}--help") from None
    return command(*bound.args, **bound.kwargs) or 0
