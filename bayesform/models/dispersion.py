"""The prior `sandwich`: a quasi-likelihood's dispersion, estimated from the Pearson residuals.

A fitted shape follows the bulk of the data. Where the tail is heavier than the family's, it understates the
variance, and the coefficients' intervals with it.
"""

import numpy as np

from bayesform.distributions.prior import read_prior
from bayesform.errors import DataError, SpecError
from bayesform.models.calibration.mode import estimate_mode
from bayesform.models.calibration.subsample import Subsample
from bayesform.models.calibration.working_design import WorkingDesign, build_working_design
from bayesform.models.calibration.working_likelihood import PowerLikelihood
from bayesform.models.default_priors import DefaultPriors
from bayesform.models.prior_target import Target
from bayesform.terms.parameter_builder import Role

SANDWICH = "sandwich"
SOURCE = "sandwich estimate"
VARIANCE_POWERS = {"gamma": 2.0, "wald": 3.0}
"""The families whose variance is mu ** power divided by their one auxiliary parameter."""
MIN_RESIDUAL_LEVERAGE = 1e-3
MAX_ITERATIONS = 8
TOLERANCE = 0.25
USAGE = (
    f"'{SANDWICH}' is for alpha of the gamma family or lam of the wald family, with a linear formula, the "
    "log link and no censoring or truncation. Give a prior such as HalfCauchy(2) instead."
)


def request_sandwich_estimate(target: Target) -> None:
    """Mark the parameter for `fix_sandwich_dispersion`. A prior that is applied later removes the mark."""
    if target.builder.role != Role.AUXILIARY:
        raise SpecError(USAGE)
    target.builder.sources[0] = SOURCE


def fix_sandwich_dispersion(defaults: DefaultPriors) -> None:
    """Fix each marked parameter at its estimate. Call it after the user's priors are applied."""
    likelihood = defaults.likelihood
    for builder in defaults.builders:
        if builder.role == Role.AUXILIARY and builder.sources[0] == SOURCE:
            is_bounded = likelihood.response.is_truncated or defaults.data.response_data.interval is not None
            is_supported = not likelihood.predictors[0].nonlinear and (
                likelihood.family.name in VARIANCE_POWERS and likelihood.predictors[0].link == "log"
            )
            if is_bounded or not is_supported:
                raise SpecError(f"In the prior for {builder.name}: {USAGE}")
            Target(builder).set_prior([0], read_prior(1 / _estimate_dispersion(defaults)), SOURCE)


def _estimate_dispersion(defaults: DefaultPriors) -> float:
    """The squared Pearson residuals, averaged by leverage.

    This equates the traces of the model's and the sandwich covariance, in the metric of the information,
    so it does not depend on the coding of the terms.
    """
    data, predictor = defaults.data, defaults.likelihood.predictors[0]
    indices, power = np.flatnonzero(data.weights > 0), VARIANCE_POWERS[defaults.likelihood.family.name]
    y, weights = data.response_data.y[indices], data.weights[indices]
    mean = np.average(y, weights=weights)
    initial = dispersion = float(np.mean(weights * (y - mean) ** 2) / mean**power)
    offset = data.offsets[predictor.parameter][indices]
    for iteration in range(MAX_ITERATIONS * (initial > 0)):
        # The dispersion sets how far smooths and groups shrink. Too small a one lets them absorb outliers.
        working = PowerLikelihood(
            indices=indices, y=y, weights=weights, offset=offset, power=power, dispersion=dispersion
        )
        design = build_working_design(defaults, predictor, Subsample(data, slice(None)), working)
        with np.errstate(all="ignore"):
            if (mode := estimate_mode(design, working)) is None:
                break
        leverages = _compute_leverages(design, weights * np.exp((2 - power) * mode.eta) / dispersion)
        # A squared residual has the expectation dispersion * (1 - leverage).
        divisor = leverages @ (1 - leverages)
        total = leverages @ (weights * working.compute_squared_residuals(mode.eta))
        if not (divisor > MIN_RESIDUAL_LEVERAGE / len(y) and total > 1e-12 * initial * divisor):
            break
        previous, dispersion = dispersion, float(total / divisor)
        if abs(np.log(dispersion / previous)) < TOLERANCE or iteration == MAX_ITERATIONS - 1:
            return dispersion
    raise DataError(
        f"The {len(y):,} rows leave no residual variation for the prior '{SANDWICH}' to estimate. "
        "Add rows, or give a prior such as HalfCauchy(2)."
    )


def _compute_leverages(design: WorkingDesign, weights: np.ndarray) -> np.ndarray:
    """The diagonal of the hat matrix, given each row's expected information in `weights`."""
    matrix, leverages = design.matrix, np.zeros(len(weights))
    count = matrix.shape[1]
    precisions = np.append(
        design.precisions, np.zeros(design.sparse_block.width if design.sparse_block else 0)
    )
    for columns in design.pooled:
        precisions[columns.span] = 1 / columns.variance
    information = matrix.T * weights @ matrix + np.diag(precisions[:count])
    if design.sparse_block:
        # Its information is diagonal, so a Schur complement eliminates it.
        sparse = design.sparse_block.to_sparse()
        diagonal = sparse.power(2).T @ weights + precisions[count:]
        cross = sparse.T @ (matrix * weights[:, None])
        slopes = cross / diagonal[:, None]
        information, matrix = information - cross.T @ slopes, matrix - sparse @ slopes
        leverages += sparse.power(2) @ (1 / diagonal)
    return weights * (leverages + np.vecdot(matrix @ np.linalg.pinv(information, hermitian=True), matrix))
