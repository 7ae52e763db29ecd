"""Rejecting an exposure that is used as an offset without its logarithm."""

import re
from dataclasses import replace

import numpy as np

from bayesform.errors import FormulaError
from bayesform.formula.node import Node
from bayesform.models.calibration.mode import estimate_mode
from bayesform.models.calibration.subsample import Subsample
from bayesform.models.calibration.working_design import build_working_design
from bayesform.models.calibration.working_responses import build_main_likelihoods
from bayesform.models.default_priors import DefaultPriors

MAX_LOG_EXPOSURE = 30.0
LOGARITHM_NAME = re.compile(r"log|(?<![a-z])ln", re.IGNORECASE)
DECISIVE_CHI_SQUARED = 25.0


def check_offsets(defaults: DefaultPriors, sample: Subsample) -> None:
    """`offset(I(x))` is accepted as written."""
    likelihood, predictor = defaults.likelihood, defaults.likelihood.predictors[0]
    if predictor.link != ("identity" if likelihood.family.models_log else "log"):
        return
    for node in predictor.offsets:
        if node.calls("I") or LOGARITHM_NAME.search(str(node)):
            continue
        values = defaults.rows.evaluate_vector(node)
        if values.min() < 0:
            continue
        if values.max() > MAX_LOG_EXPOSURE:
            raise _build_offset_error(node, f"its largest value multiplies the mean by exp({values.max():g})")
        if (
            values.min() > 0
            and np.ptp(values)
            and _favors_logarithm(defaults, sample, values[sample.indices])
        ):
            raise _build_offset_error(node, "the response is proportional to it, not to its exponential")


def _build_offset_error(node: Node, evidence: str) -> FormulaError:
    text = node.format(backticks=True)
    return FormulaError(
        f"offset({text}) is added to the logarithm of the mean, but it looks like an exposure: {evidence}. "
        f"Write offset(log({text})), or offset(I({text})) if it is a logarithm already."
    )


def _favors_logarithm(defaults: DefaultPriors, sample: Subsample, values: np.ndarray) -> bool:
    """Estimate coefficients for both x and log(x), and compare them with (1, 0) and (0, 1)."""
    with np.errstate(all="ignore"):
        working = build_main_likelihoods(defaults.likelihood, sample.data)[0]
        design = build_working_design(defaults, defaults.likelihood.predictors[0], sample, working)
        x = values[working.indices]
        # Two columns come first, so the spans of the pooled columns move.
        for columns in design.pooled:
            columns.span = slice(columns.span.start + 2, columns.span.stop + 2)
        design = replace(
            design,
            matrix=np.column_stack([working.sign * x, working.sign * np.log(x), design.matrix]),
            offset=design.offset - working.sign * x,
            precisions=np.append([0.0, 0.0], design.precisions),
        )
        if (mode := estimate_mode(design, working)) is None:
            return False
        errors = mode.coefficients[:2] - np.eye(2)
        precision = np.linalg.pinv(np.linalg.inv(mode.information)[:2, :2])
        as_written, logged = np.einsum("ij,jk,ik->i", errors, precision, errors)
    is_adequate = logged < max(DECISIVE_CHI_SQUARED, as_written / DECISIVE_CHI_SQUARED)
    return bool(is_adequate and as_written - logged > DECISIVE_CHI_SQUARED)
