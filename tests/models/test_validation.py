"""Mistakes are caught before sampling, with the rows or columns at fault and the hint."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from tests.models.support import build_table

FRAME = (
    build_table(48)
    .set_axis(range(100, 148))
    .assign(n=5, count=np.arange(48) % 5, share=np.linspace(0.1, 0.9, 48))
)


def corrupt_value(column, value, row=107):
    frame = FRAME.assign(**{column: FRAME[column].astype(object if isinstance(value, str) else float)})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("response", "family", "column", "value", "hint"),
    [
        ("w", "gamma", "w", 0, "hurdle_gamma.*tweedie"),
        ("w", "lognormal", "w", -1, "gaussian"),
        ("w", "tweedie", "w", -1, "negative"),
        ("count", "poisson", "count", 1.5, "offset"),
        ("count", "hurdle_poisson", "count", -1, "negative"),
        ("share", "beta", "share", 1, "binomial"),
        ("share", "vonmises", "share", 180, "radians"),
        ("p(count, n)", "binomial", "count", 6, "in that order"),
        ("p(count, n)", "binomial", "n", 5.5, "Correct"),
        ("counts(count, n)", "multinomial", "n", -2, "Correct"),
        ("weighted(y, w)", "gaussian", "w", -1, "Correct"),
        ("se(y, w)", "gaussian", "w", 0, "Correct"),
        ("truncated(w, lb=0.1)", "gaussian", "w", 0, "bounds"),
        ("y", "gaussian", "y", np.inf, "Correct"),
        ("log(w)", "gaussian", "w", 0, "log1p"),
    ],
)
def test_a_response_outside_the_support_names_its_row(response, family, column, value, hint):
    with pytest.raises(bf.BayesformError, match=hint) as error:
        bf.model(f"{response} ~ x", corrupt_value(column, value), family=family)
    assert "row 107" in str(error.value)


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        ("y ~ x + n", FRAME, "'n' is constant"),
        ("y ~ 0 + g + n", FRAME, "'n' is constant"),
        ("y ~ x + z + v", FRAME.assign(v=2 * FRAME.x - FRAME.z + 1), "'v' is aliased.* x, z"),
        (
            "y ~ g + v",
            FRAME.assign(v=FRAME.g.map({"a": "A", "b": "B", "c": "B"})),
            r"'v\[B\]'.*g\[b\], g\[c\]",
        ),
        ("y ~ 0 + x + I(2 * x)", FRAME, "aliased"),
        ("y ~ x + s(x)", FRAME, "aliased"),
        (["y ~ x", "sigma ~ n"], FRAME, "'sigma_n' is constant"),
        ("y ~ f * g", FRAME.query("f == 'no' or g != 'b'"), r"empty cells.*yes:b.*\(1\|f:g\)"),
        ("y ~ g", FRAME.query("g == 'b'"), "'g' has only one level, 'b'"),
        ("y ~ (1|g)", FRAME.query("g == 'b'"), "'g' has only one level"),
        ("y ~ log(w)", corrupt_value("w", 0), r"'log\(w\)' is not finite in row 107.*log1p"),
        ("y ~ x + offset(log(w))", corrupt_value("w", 0), "not finite in row 107"),
        ("y ~ (x|g)", corrupt_value("x", -np.inf), "not finite in row 107"),
        ("y ~ scale(I(1 / w))", corrupt_value("w", 0), "not finite in row 107"),
        ("y ~ pair(g, h)", corrupt_value("h", FRAME.g[107]), "plays itself in row 107"),
        ("y ~ unit cost", FRAME.assign(**{"unit cost": 1}), "backticks"),
        ("y ~ age-band", FRAME.assign(**{"age-band": FRAME.g}), "write `age-band`"),
        ("y ~ x-z", FRAME.assign(**{"x-z": FRAME.w}), "write `x-z`"),
        ("y ~ x/w", FRAME.assign(**{"x/w": FRAME.z}), "write `x/w`"),
        ("y ~ 2nd", FRAME.assign(**{"2nd": FRAME.z}), "backticks"),
        ("y ~ x - zz", FRAME, "'zz' is not among"),
        ("n ~ x", FRAME, "5 in every row"),
        ("y ~ x + y", FRAME, "both the response and a predictor"),
        ("y ~ mo(g)", FRAME, "needs the order"),
        ("y ~ hsgp(x, m=5, c=1e308)", FRAME, "too wide"),
        ("y ~ hsgp(x, m=5, L=0.1)", FRAME, "outside the box"),
        ("y ~ s(x):g", FRAME, "by="),
        ("g ~ x", FRAME, "holds text"),
        ("censored(y, count) ~ x", FRAME, "Recode"),
        (["y ~ x", "sigm ~ x"], FRAME, "Did you mean 'sigma'"),
    ],
)
def test_a_faulty_design_is_rejected(formula, frame, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(formula, frame)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reference": {"g": "d"}}, "base level of g 'd'"),
        ({"reference": {"gg": "b"}}, "Did you mean 'g'"),
        ({"zero_sum": "x"}, "factor in `zero_sum`"),
        ({"names": {"xx": "slope"}}, "term in `names`"),
        ({"names": {"x": "sigma"}}, "Two parameters are named"),
        ({"levels": {"gg": ["a"]}}, "Unknown column 'gg'"),
        ({"levels": {"g": ["a", "b"]}}, "leave out c"),
        ({"correlate": "h"}, "nothing to correlate"),
        ({"correlate": "g"}, "grouping factor in `correlate`"),
        ({"link": "logit"}, "identity, log"),
    ],
)
def test_an_option_must_name_something(settings, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ x + g + (1|h)", FRAME, **settings)


def test_an_offset_is_rejected_where_each_category_has_a_predictor():
    with pytest.raises(bf.BayesformError, match="offset is ambiguous"):
        bf.model("g ~ offset(x)", FRAME, family="categorical")


def test_missing_values_are_counted_by_column_or_dropped_with_a_report():
    frame = corrupt_value("x", np.nan).assign(unused=np.nan)
    frame.loc[[107, 110], "g"] = None
    counted = r"2 rows \(107, 110\) of 48 \(x: 1, g: 2\)"
    with pytest.raises(bf.BayesformError, match=f'{counted}.*missing="drop"'):
        bf.model("y ~ x + g", frame)
    with pytest.warns(bf.BayesformWarning, match=f"Dropped.*{counted}"):
        model = bf.model("y ~ x + g", frame, missing="drop")
    assert model.resolved.row_count == 46 and "Dropped" in repr(model)


@pytest.mark.parametrize(
    ("formula", "frame", "settings", "message"),
    [
        ("y ~ agecat", FRAME.assign(agecat=FRAME["count"] + 1), {}, r"C\(agecat\)"),
        ("y ~ pair(a, b)", FRAME.assign(a=list("AC") * 24, b=list("BD") * 24), {}, r"\(A, B\), \(C, D\)"),
        ("y ~ (1|id)", FRAME.assign(id=FRAME.index), {}, "has one row"),
        ("y ~ x + n", FRAME, {"priors": {"n": "Normal(0, 1)"}}, "only the stated priors"),
    ],
)
def test_a_doubtful_design_is_pointed_out(formula, frame, settings, message):
    with pytest.warns(bf.BayesformWarning, match=message):
        bf.model(formula, frame, **settings)


@pytest.mark.parametrize(
    ("formula", "frame"),
    [
        ("y ~ 0 + g + t", FRAME.assign(t=1.7e9 + 86_400 * FRAME.x)),
        ("y ~ g * t", FRAME.assign(t=1.7e9 + 86_400 * FRAME.x)),
        ("y ~ t * u", FRAME.assign(t=1.7e9 + 86_400 * FRAME.x, u=2020 + FRAME.z)),
        ("y ~ t + I(t ** 2)", FRAME.assign(t=2020 + FRAME.x)),
        ("y ~ log(w) + (1|g)", FRAME.assign(**{"1": 0, "log(w)": 0})),
        ("y ~ `x-z` + I(x - z)", FRAME.assign(**{"x-z": FRAME.w})),
        ("y ~ x + g", FRAME.assign(g=pd.Categorical(FRAME.g, list("abcd")))),
    ],
)
def test_a_sound_design_passes_in_silence(formula, frame):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert bf.model(formula, frame).notes == ()


@pytest.mark.parametrize(
    ("formula", "hint"),
    [("y ~ factor(g)", r"write C\(x\)"), ("y ~ ns(x)", "penalized smooth")],
)
def test_a_function_from_r_gets_its_translation(formula, hint):
    with pytest.raises(bf.BayesformError, match=hint):
        bf.model(formula, FRAME)


@pytest.mark.parametrize(
    ("formula", "options", "hint"),
    [
        ("y ~ x", {"weights": "x"}, r"weighted\(y, w\)"),
        ("y ~ x", {"iter": 1}, "Use `draws`"),
        ("y ~ x", {"family": "quasipoisson"}, "use 'negativebinomial'"),
        ("y ~ .", {}, "Name each one"),
    ],
)
def test_a_habit_from_another_tool_gets_its_translation(formula, options, hint):
    with pytest.raises(bf.BayesformError, match=hint):
        bf.model(formula, FRAME, **options)
