import pytest

from tests.engines.native.calibration import compute_p_values


@pytest.mark.parametrize("case", ["gaussian", "bernoulli", "zero_inflated_negativebinomial"])
def test_ranks_are_uniform(case):
    assert compute_p_values(case, 150).min() > 0.001


def test_calibration_notices_a_wrong_prior():
    assert (
        compute_p_values(
            "bernoulli", 100, wrong_priors={"1|g_sigma": "HalfNormal(2)", "x": "Normal(0.5, 0.5)"}
        ).min()
        < 0.001
    )


@pytest.mark.parametrize("case", ["residual_autoregression", "category_effects"])
def test_ranks_of_a_structured_model_are_uniform(case):
    assert compute_p_values(case, 50).min() > 0.001


def test_calibration_notices_a_wrong_prior_on_a_structure():
    assert compute_p_values("cox", 50, wrong_priors={"baseline": "Dirichlet(5)"}).min() < 0.001
