import pytest

import bayesform as bf
from bayesform import datasets


@pytest.fixture(scope="session")
def policies():
    return datasets.load("car_insurance", simulated=True).iloc[:6000]


@pytest.fixture(scope="session")
def frequency(policies):
    return bf.fit("insurance_frequency", policies, seed=1, draws=400)


@pytest.fixture(scope="session")
def matches():
    return datasets.load("premier_league", simulated=True)


@pytest.fixture(scope="session")
def league(matches):
    return bf.fit("premier_league_forecast", matches, seed=1, draws=500)
