import pytest

from tests.models.vignettes import VIGNETTES, build_vignette_model, list_failures

QUICK = ["growth", "losses", "unknown_guessing", "phylogeny", "monotonic_prior", "zero_inflation_formula"]


@pytest.mark.filterwarnings("error::bayesform.BayesformWarning")
@pytest.mark.parametrize("name", VIGNETTES)
def test_model_builds_without_a_warning(name):
    assert build_vignette_model(name).engine == "native"


@pytest.mark.parametrize("name", QUICK)
def test_model_converges_near_the_true_values(name):
    assert list_failures(name, build_vignette_model(name).fit(seed=1)) == []


def test_list_argument_gives_each_element_its_prior():
    simplex = build_vignette_model("monotonic_prior").resolved.parameters["mo(income)_simplex"]
    assert [prior.args for prior in simplex.priors] == [(2,), (1,), (1,)]
