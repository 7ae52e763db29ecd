import numpy as np
import pandas as pd
import pytest

import bayesform as bf

ROWS = pd.DataFrame(
    {
        "s": [1, 4, 2, 6, 3, 5],
        "f": [6, 3, 2, 1, 9, 4],
        "n": [7, 7, 4, 7, 12, 9],
        "x": [0.3, -1.2, 0.8, 1.9, -0.4, 0.1],
        "died": [1, 0, 1, 1, 0, 1],
        "status": ["none", "right", "none", "none", "right", "none"],
        "code": [0, -1, 1, 2, 0, 0],
        "kind": ["none", "left", "right", "interval", "none", "none"],
    }
)


@pytest.mark.parametrize(
    ("spelling", "wrapper", "family"),
    [
        ("s | trials(n)", "p(s, n)", "binomial"),
        ("cbind(s, f)", "p(s, n)", "binomial"),
        ("cbind(s, f, n)", "counts(s, f, n)", "multinomial"),
        ("s | trials(n) + weights(f)", "weighted(p(s, n), f)", "binomial"),
        ("s | se(f)", "se(s, f)", "gaussian"),
        ("s | trunc(ub=8)", "truncated(s, ub=8)", "gaussian"),
        ("s | trunc(0, 8)", "truncated(s, lb=0, ub=8)", "gaussian"),
        ("s | cens(1 - died)", "censored(s, status)", "weibull"),
        ("s | cens(status)", "censored(s, status)", "weibull"),
        ("s | cens(code, n)", "censored(s, n, kind)", "weibull"),
        ("censored(s, event=died)", "censored(s, status)", "weibull"),
        ("censored(s, event=status == 'none')", "censored(s, status)", "weibull"),
        ("Surv(s, died)", "censored(s, status)", "weibull"),
    ],
)
def test_spelling_gives_the_same_response(spelling, wrapper, family):
    actual, expected = (bf.model(f"{left} ~ x", ROWS, family=family) for left in (spelling, wrapper))
    np.testing.assert_equal(*(vars(each.resolved.training_data.response_data) for each in (actual, expected)))
    assert actual.priors.equals(expected.priors)


@pytest.mark.parametrize(
    ("left", "message"),
    [
        ("censored(s, event=code)", "holds -1.* 2"),
        ("censored(s, died)", "event=died"),
        ("censored(s, status, event=died)", "twice"),
        ("s | weight(f)", "weights"),
        ("s | se(f, sigma=True)", "takes no sigma"),
    ],
)
def test_invalid_spelling_is_rejected(left, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"{left} ~ x", ROWS)
