import pytest

import bayesform as bf
from bayesform.errors import build_located_error, find_nearest, format_failure

NAMES = [
    "pair", "car", "mo", "s", "x", "x1", "area", "wage", "sigma", "seed", "normal", "poisson", "C(agecat)",
    "new_levels", "log", "scale", "Liverpool", "tune", "binomial",
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "aera": "area", "AREA": "area", "xx": "x", "sed": "seed", "poison": "poisson", "agecat": "C(agecat)",
        "newlevels": "new_levels", "Liverp": "Liverpool", "Kiverpool": "Liverpool", "sgima": "sigma",
    }.items(),
)  # fmt: skip
def test_typo_gets_a_hint(name, expected):
    assert find_nearest(name, NAMES) == expected


@pytest.mark.parametrize(
    "name", ["ar", "mi", "me", "cs", "x2", "age", "gamma", "lognormal", "scope", "time", "multinomial", ""]
)
def test_unrelated_name_gets_no_hint(name):
    assert find_nearest(name, NAMES) is None


def test_locating_an_error_retains_its_class():
    error = build_located_error("a.yaml:3", bf.DataError("No rows."))
    assert (type(error), str(error)) == (bf.DataError, "a.yaml:3: No rows.")


def test_programming_error_retains_its_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        _ = 1 / 0
    assert "test_errors.py" in format_failure(caught.value)
    assert format_failure(bf.SamplingError("No draws.")) == "No draws."
