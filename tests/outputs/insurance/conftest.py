import numpy as np
import pandas as pd
import pytest

import bayesform as bf


@pytest.fixture(scope="session")
def book():
    """Policies with a known claim rate and cost. The district `rare` has no claim."""
    rng, count = np.random.default_rng(5), 5000
    districts = np.array(["007", "=1+1", "1-2", "east", "west", "north", "south", "rare"])
    codes = np.append(rng.integers(7, size=count - 10), [7] * 10)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, count),
            "value": rng.lognormal(0, 0.5, count),
            "sex": rng.choice(["F", "M"], count),
            "district": districts[codes],
            "east": rng.uniform(2, 6, 8)[codes],
            "north": rng.uniform(49, 52, 8)[codes],
            "years": rng.uniform(0.2, 1, count),
        }
    )
    rate = 0.5 * np.exp(rng.normal(0, 0.3, 8)[codes] + np.exp((18 - table["age"]) / 10))
    cost = 1000 * table["value"] ** 0.5 * np.where(table["sex"] == "M", 1.3, 1)
    claims = rng.poisson(rate * table["years"]) * (codes != 7)
    return table.assign(claims=claims, amount=rng.gamma(2 * claims, cost / 2), true_premium=rate * cost)


@pytest.fixture(scope="session")
def claim_frequency(book):
    formula = "claims ~ sex + s(age, k=6, by=sex) + (1|district) + offset(log(years))"
    return bf.fit(formula, book, family="poisson", seed=1)


@pytest.fixture(scope="session")
def claim_severity(book):
    formula = "weighted(amount / claims, claims) ~ cut(age, [30, 50]) + log(value) + sex + (1|district)"
    return bf.fit(formula, book, family="gamma", link="log", filter="claims > 0", seed=1)
