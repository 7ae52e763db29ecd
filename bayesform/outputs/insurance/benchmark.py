"""The premium that a model is compared with: a column of the policies, or another fit."""

from typing import Literal, NamedTuple

import numpy as np

from bayesform.errors import SpecError
from bayesform.formula.node import Node
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.experience import Experience, Premium
from bayesform.outputs.insurance.pairing import LevelOptions, is_claim_count, require_frequency_and_severity
from bayesform.outputs.options import Data, ReadSettings

type PremiumBasis = Literal["exposure", "policy"] | None

MAX_SLOPE_ERROR = 0.3
MIN_LOG_EXPOSURE_SD = 1e-9


class Benchmark(NamedTuple):
    """The options `against`, `against_severity` and `against_per`."""

    source: OutputContext | str | None
    severity: OutputContext | None
    basis: PremiumBasis


def read_experience(
    premium: Premium,
    benchmark: Benchmark,
    data: Data,
    cost: str | None,
    options: LevelOptions,
    read: ReadSettings,
) -> tuple[Experience, np.ndarray | None]:
    """The experience, and each policy's amount under the benchmark, if there is one."""
    source = benchmark.source
    if benchmark.severity and not isinstance(source, OutputContext):
        raise SpecError("`against_severity` needs a frequency fit as `against`.")
    if benchmark.basis and not isinstance(source, str):
        raise SpecError("`against_per` needs a column as `against`.")
    if isinstance(source, OutputContext):
        other = _build_other_premium(premium, source, benchmark.severity)
        experience = Experience(premium, data, options, read, cost=cost, other=other)
        return experience, experience.compute_expected(other)
    experience = Experience(premium, data, options, read, cost=cost, columns=[source] if source else [])
    return experience, _read_premium_column(experience, source, benchmark.basis) if source else None


def _build_other_premium(premium: Premium, fit: OutputContext, severity: OutputContext | None) -> Premium:
    other = Premium(fit, severity or (premium.severity if is_claim_count(fit.model) else None))
    if other.severity:
        require_frequency_and_severity(fit.model, other.severity.model)
    if other.is_cost != premium.is_cost:
        option = "against_severity" if premium.is_cost else "severity"
        raise SpecError(
            f"One model gives claim counts and the other costs. Pass `{option}` to compare costs."
        )
    return other


def _read_premium_column(experience: Experience, column: str, basis: PremiumBasis) -> np.ndarray:
    """Scaled to the model's total, which removes loadings for expenses and profit."""
    rows, exposure = experience.rows, experience.exposure
    values = rows.evaluate_vector(Node("name", column))
    rows.check_rows((values <= 0) & (exposure > 0), f"'{column}' is not positive", "Filter out those rows.")
    basis = basis or _infer_basis(experience, values, column)
    amounts = values * exposure if basis == "exposure" else values
    factor = experience.expected.sum() / amounts.sum()
    unit = "unit of exposure" if basis == "exposure" else "policy"
    experience.note += f" '{column}' is per {unit}, and is scaled by {factor:.4g} to the model's total."
    return factor * amounts


def _infer_basis(experience: Experience, values: np.ndarray, column: str) -> PremiumBasis:
    """Against the model's rate, a policy's premium is proportional to its exposure, and a rate is flat."""
    is_exposed = experience.rates > 0
    log_exposure = np.log(experience.exposure[is_exposed])
    if len(log_exposure) < 2 or log_exposure.std() < MIN_LOG_EXPOSURE_SD:
        return "policy"
    deviations = log_exposure - log_exposure.mean()
    slope = deviations @ np.log(values[is_exposed] / experience.rates[is_exposed]) / (deviations @ deviations)
    if abs(slope) < MAX_SLOPE_ERROR:
        return "exposure"
    if abs(slope - 1) < MAX_SLOPE_ERROR:
        return "policy"
    raise SpecError(
        f"'{column}' varies as exposure to the power {slope:.2f}, so its unit is unclear. Set `against_per` "
        "to 'exposure' for a rate, or to 'policy' for the premium that each policy earned."
    )
