"""Doubling each default prior's scale until it no longer shifts what the data determine."""

from collections import defaultdict
from math import ceil, floor, log2, sqrt

import numpy as np

from bayesform.distributions.links import PROBABILITY_LINKS
from bayesform.models.calibration.mode import Mode, estimate_mode
from bayesform.models.calibration.subsample import Subsample
from bayesform.models.calibration.working_design import PooledColumns, WorkingDesign, build_working_design
from bayesform.models.calibration.working_likelihood import WorkingLikelihood
from bayesform.models.calibration.working_responses import (
    MAX_THRESHOLDS,
    build_dispersion_likelihood,
    build_main_likelihoods,
    build_nonzero_likelihood,
    get_dispersion_exponent,
)
from bayesform.models.default_priors import DefaultPriors
from bayesform.terms.base import Predictor
from bayesform.terms.parameter_builder import Role

MAX_SHIFT = 0.1
"""In standard errors. The posterior's shift may be twice this where the likelihood is skewed."""
MIN_INFORMATION = 0.25
MIN_Z_SCORE = 2.0
MAX_DOUBLINGS = 60
MAX_SCALE_SHIFT = 0.05
"""Smaller, since the estimate of a scale is biased down and its posterior is skewed."""
MAX_SCALE_RATIO = 3.0
WIDE_TERM_RATIO = 4.0

type Estimate = tuple[WorkingDesign, Mode]


def widen_default_priors(defaults: DefaultPriors, sample: Subsample) -> None:
    """Call it after the user's priors are applied. It changes none of those."""
    builders = {builder.name: builder for builder in defaults.term_builders.values()}
    if defaults.thresholds:
        builders[defaults.thresholds.name] = defaults.thresholds
    # A single regression is no guide to a mixture's components, which must also keep equal priors.
    if defaults.likelihood.family.components or not any(b.default_mask.any() for b in builders.values()):
        return
    # The shifts add up over a response's categories, and over the thresholds that the estimate omits.
    output_axis = defaults.likelihood.get_output_axis(defaults.likelihood.predictors[0])
    multiplicity = len(output_axis.labels) if output_axis else 1.0
    if defaults.thresholds:
        multiplicity = max(len(defaults.thresholds.priors) / MAX_THRESHOLDS, 1.0)
    multipliers: dict[str, float] = defaultdict(lambda: 1.0)
    with np.errstate(all="ignore"):
        for design, mode in _estimate_modes(defaults, sample):
            required = _compute_fixed_multipliers(design, mode, MAX_SHIFT / sqrt(multiplicity))
            for columns in design.pooled:
                is_fixed_effect = builders[columns.name].role == Role.COEFFICIENT
                required[columns.name] = _compute_scale_multiplier(columns, is_fixed_effect=is_fixed_effect)
            multipliers |= {name: max(value, multipliers[name]) for name, value in required.items()}
    for name, multiplier in multipliers.items():
        if multiplier > 1:
            builders[name].widen_default_priors(multiplier)


def _estimate_modes(defaults: DefaultPriors, sample: Subsample) -> list[Estimate]:
    def estimate_predictor(predictor: Predictor, working: WorkingLikelihood) -> list[Estimate]:
        design = build_working_design(defaults, predictor, sample, working)
        mode = estimate_mode(design, working)
        return [] if mode is None else [(design, mode)]

    likelihood, data = defaults.likelihood, sample.data
    main, *others = (predictor for predictor in likelihood.predictors if not predictor.nonlinear)
    auxiliaries = {auxiliary.name: auxiliary for auxiliary in likelihood.family.auxiliaries}
    main_likelihoods = build_main_likelihoods(likelihood, data)
    estimates = [e for working in main_likelihoods for e in estimate_predictor(main, working)]
    working, auxiliary_estimates = main_likelihoods[0], []
    for predictor in (
        predictor for predictor in others if predictor.terms and not likelihood.family.has_categories
    ):
        name = predictor.parameter
        if predictor.link in PROBABILITY_LINKS:
            auxiliary_estimates += estimate_predictor(
                predictor, build_nonzero_likelihood(data, name, predictor.link)
            )
        elif predictor.link == "log" and (
            exponent := get_dispersion_exponent(likelihood.family, auxiliaries[name])
        ):
            # The noisy rows distort the residuals of the precise ones, so reweight the mean and repeat.
            for is_last in (False, False, True):
                if not estimates:
                    break
                eta = estimates[0][1].eta
                latest = estimate_predictor(
                    predictor, build_dispersion_likelihood(working, eta, data.offsets[name], exponent)
                )
                if is_last or not latest:
                    auxiliary_estimates += latest
                    break
                working.dispersion, working.min_dispersion = np.exp(exponent * latest[0][1].eta), None
                estimates = estimate_predictor(main, working) or estimates
    return estimates + auxiliary_estimates


def _compute_fixed_multipliers(design: WorkingDesign, mode: Mode, max_shift: float) -> dict[str, float]:
    """By parameter, a power of 2 that holds the shift of every linear combination below `max_shift`."""
    if not design.default_names:
        return {}
    indices = list(design.default_names)
    positions: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(design.default_names.values()):
        positions[name].append(position)
    information, estimate = _marginalize_information(mode.information, indices), mode.coefficients[indices]
    estimate = _remove_undetermined(estimate, information)
    multipliers = np.ones(len(indices))
    if any(columns.variance > 1 for columns in design.pooled):
        # Groups that differ by more than a prior's width leave their mean less certain than that prior says.
        errors = np.sqrt(np.abs(np.linalg.inv(mode.information).diagonal()[indices]))
        errors[errors > 3 * sqrt(max(columns.variance for columns in design.pooled))] = 0
        for part in positions.values():
            multipliers[part] = 2.0 ** ceil(log2(max(3 * errors[part].max(), 1)))
    for _ in range(MAX_DOUBLINGS):
        precisions = multipliers**-2
        covariance = np.linalg.inv(information + np.diag(precisions))
        shift = covariance @ (precisions * estimate)
        gradient = precisions * (estimate - shift)
        # The Mahalanobis distance between the modes with and without the prior.
        distance = sqrt(abs(shift @ gradient))
        if not distance > max_shift:
            break
        contributions = [
            gradient[part] @ covariance[np.ix_(part, part)] @ gradient[part] for part in positions.values()
        ]
        factor = 2.0 ** max(1, floor(log2(min(distance / max_shift, 1e6)) / 2))
        for part, contribution in zip(positions.values(), contributions, strict=True):
            if contribution >= max(contributions) / 4:
                multipliers[part] *= factor
    return {name: float(multipliers[part[0]]) for name, part in positions.items()}


def _remove_undetermined(estimate: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Drop the directions in which the likelihood is far wider than the prior, and does not contradict it.

    Near separation the mode is far out along them, though the data do not determine even its sign.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    components = estimate @ eigenvectors
    is_undetermined = (eigenvalues < MIN_INFORMATION) & (components**2 * eigenvalues < MIN_Z_SCORE**2)
    return eigenvectors @ np.where(is_undetermined, 0.0, components)


def _marginalize_information(information: np.ndarray, indices: list[int]) -> np.ndarray:
    """The information about `indices` with the other coefficients integrated out."""
    is_other = np.ones(len(information), dtype=bool)
    is_other[indices] = False
    rows = information[indices]
    cross = rows[:, is_other]
    return rows[:, indices] - cross @ np.linalg.solve(information[is_other][:, is_other], cross.T)


def _compute_scale_multiplier(columns: PooledColumns, *, is_fixed_effect: bool) -> float:
    """HalfNormal(s) shifts an sd by (sd / s)**2 / sqrt(2 * degrees of freedom) standard errors."""
    ratio = min(MAX_SCALE_RATIO, (MAX_SCALE_SHIFT * sqrt(2 * columns.degrees_of_freedom or 1)) ** -0.5)
    required = sqrt(columns.variance) * (WIDE_TERM_RATIO if is_fixed_effect else ratio)
    # One more doubling: where groups differ this much, their outcomes saturate and the estimate falls short.
    return 2.0 ** (ceil(log2(required)) + 1) if required > 1 else 1.0
