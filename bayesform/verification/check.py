"""Fit a model both ways, and compare."""

import os
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesform import api, datasets
from bayesform.errors import BayesformWarning, SpecError, format_option
from bayesform.formula.evaluate import Functions
from bayesform.models.holdout import split_holdout
from bayesform.results.fit import Fit, Model
from bayesform.spec.keyword_types import VerifyKeywords
from bayesform.spec.keywords import document_keywords
from bayesform.spec.registry import Data, Target
from bayesform.spec.yaml_text import format_yaml
from bayesform.utils import limits
from bayesform.utils.arguments import convert_to_path
from bayesform.utils.writing import encode_spreadsheet, write_atomically
from bayesform.verification.differences import compute_differences
from bayesform.verification.matching import match_parameters
from bayesform.verification.result import Cost, Verification
from bayesform.verification.sampling import sample_reference
from bayesform.verification.source import Against, load_reference_model

# A small model is cheap to sample for longer, which makes the check finer.
SMALL_MODEL, SMALL_MODEL_DRAWS = 100, 5000
MODEL_KEYS = {
    "formula", "family", "link", "filter", "matches", "levels", "priors", "correlate", "zero_sum",
    "reference", "names",
}  # fmt: skip
FILES = "differences.csv", "forest.png", "verification.txt"


@document_keywords("VerifyKeywords")
def verify(
    target: Fit | Model | Target | None = None,
    data: Data | None = None,
    *,
    against: Against | None = None,
    formula: str | Sequence[str] | None = None,
    functions: Functions | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **settings: Unpack[VerifyKeywords],
) -> Verification:
    """Compare every parameter with a hand-written PyMC model's.

    `target` is a fit, a model, or what `bf.fit` takes, with its `data` and `settings`. `against` is a
    `pm.Model`, a function from the data to one, or a Python file that defines `build(data)`; by default, the
    entry's built-in example. `out` is a directory for the table, the forest plot and the printout.
    """
    model = _get_model(target, data, {"formula": formula, "functions": functions, **settings})
    if against is None and (against := model.resolved.spec.against) is None:
        raise SpecError(
            "There is no hand-written model to compare with. "
            f"Name one with {format_option('against', 'model.py')}."
        )
    if out is None:
        return _compare_fits(target, model, against)
    with ExitStack() as stack:
        # Opened first, so that a directory that is not writable raises before sampling.
        table, plot, printout = (
            stack.enter_context(write_atomically(convert_to_path(out, "`out`") / name, overwrite=overwrite))
            for name in FILES
        )
        result = _compare_fits(target, model, against)
        table.write_bytes(encode_spreadsheet(result.table))
        printout.write_text(f"{result}\n", encoding="utf-8")
        result.plot().savefig(plot, dpi=150)
    return result


def _compare_fits(target: object, model: Model, against: Against) -> Verification:
    start_time = time.perf_counter()
    reference_model = load_reference_model(against, lambda: _load_reference_rows(model))
    building_seconds = time.perf_counter() - start_time
    matching = match_parameters(model.resolved, reference_model.model)
    pairs = matching.pairs

    fit = target if isinstance(target, Fit) else _fit_model(model, len(pairs))
    chains, draw_count = fit.posterior.shape
    limits.check_memory(8 * chains * draw_count * len(pairs), "Both sets of draws", "Take fewer draws.")
    start_time = time.perf_counter()
    reference = sample_reference(
        reference_model.model, pairs, fit.sampling.settings, model.resolved.spec.sampler.progress
    )
    seconds = building_seconds + time.perf_counter() - start_time

    flat = {name: values.reshape(chains, draw_count, -1) for name, values in fit.posterior.draws.items()}
    draws_by_pair = np.stack([flat[pair.parameter][:, :, pair.position] for pair in pairs], axis=-1)
    unconverged = [f"Our fit has not converged. {' '.join(fit.verdict.problems)}"] * (not fit.converged)
    unconverged += [f"The hand-written model has not converged. {reference.problem}"] * bool(
        reference.problem
    )
    model_yaml = format_yaml(model.resolved.spec.model_dump(include=MODEL_KEYS, exclude_defaults=True))
    return Verification(
        compute_differences(draws_by_pair, reference.draws, [pair.label for pair in pairs]),
        tuple(matching.unmatched),
        tuple(unconverged),
        Cost(
            f"bayesform, {fit.engine} engine",
            fit.sampling.seconds,
            model_yaml.count("\n"),
            chains * draw_count,
        ),
        Cost(reference_model.name, seconds, reference_model.lines, reference.draws[..., 0].size),
        f"{model.resolved.row_count:,} rows from {model.resolved.source}",
        model.resolved.simulated,
        fit.seed,
    )


def _get_model(target: Fit | Model | Target | None, data: Data | None, settings: dict[str, Any]) -> Model:
    if not isinstance(target, Fit | Model):
        return api.model(target, data, **settings)
    if data is not None or any(value is not None for value in settings.values()):
        raise SpecError("A fit or a model has its own data and settings. Pass only `against` with it.")
    return target.model if isinstance(target, Fit) else target


def _fit_model(model: Model, size: int) -> Fit:
    draws = model.resolved.spec.sampler.draws or (SMALL_MODEL_DRAWS if size <= SMALL_MODEL else None)
    with warnings.catch_warnings():
        # The result reports non-convergence itself.
        warnings.simplefilter("ignore", BayesformWarning)
        return Model(model.resolved, model.request).fit(draws=draws)


def _load_reference_rows(model: Model) -> pd.DataFrame:
    """A built-in dataset whole, so that the filter is checked too. Otherwise the rows that were fitted."""
    resolved, request = model.resolved, model.request
    spec = resolved.spec
    if spec.dataset and not spec.holdout and resolved.source.split()[0] == spec.dataset:
        return datasets.load(spec.dataset, simulated=spec.simulated)
    if spec.matches:
        return split_holdout(request)[0].rows.copy()
    return (resolved.rows().frame if resolved.table is None else resolved.table).copy()
