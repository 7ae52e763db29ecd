"""The columns, names and dimensions are those of formulae and Bambi."""

import formulae
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesform as bf
from tests.models.support import build_quiet_model, build_table

FRAME = build_table(240)
NUMBERS = ["x", "z", "log(w)", "scale(z)", "center(x)", "I(x * w)", "poly(z, 2)", "bs(x, df=4)"]
FACTORS = ["f", "g", "h", "C(k)", "C(g, Treatment('b'))", "C(h, Sum)", "T(k, 20)", "S(f)"]


def column_of(piece):
    return next(name for name in "wxzfghk" if piece == name or f"({name}" in piece or f" {name})" in piece)


def generate_products(choices, least, most):
    return st.lists(st.sampled_from(choices), min_size=least, max_size=most, unique_by=column_of)


def resolve_formula(formula):
    """Stated priors let aliased designs through, since the oracle builds those too."""
    model = None
    for priors in ({}, {"common": "Normal(0, 1)"}):
        try:
            model = build_quiet_model(formula, FRAME, priors=priors).resolved
            break
        except bf.BayesformError as error:
            assert "aliased" in str(error) or "empty cells" in str(error), error
    return model


@st.composite
def hierarchical_formulas(draw):
    """Every interaction comes after its margins, where formulae's contrasts are sound."""
    chosen = draw(generate_products(NUMBERS + FACTORS, 1, 4))
    crossed = draw(st.integers(1, min(len(chosen), 3)))
    head = draw(st.sampled_from([" * ".join(chosen[:crossed]), f"({' + '.join(chosen[:crossed])})"]))
    if head.startswith("(") and crossed > 1:
        head += " ** 2"
    return "y ~ " + " + ".join([draw(st.sampled_from("01")), head, *chosen[crossed:]])


@settings(max_examples=120)
@given(hierarchical_formulas())
def test_columns_and_labels_match_formulae(formula):
    model, reference = (
        resolve_formula(formula),
        formulae.design_matrices(formula, FRAME, extra_namespace={"log": np.log}).common,
    )
    assert {term.name for term in model.terms} == set(reference.terms)
    for term in model.terms:
        ours = model.training_data.blocks[term.name].to_dense()
        np.testing.assert_allclose(ours, reference[term.name], atol=1e-10)
        # formulae mislabels a factor that ** has shared between a full and a reduced coding.
        if term.axes and len(reference.terms[term.name].levels or ()) == term.width:
            assert list(term.axes[0].labels) == reference.terms[term.name].levels


def indicator_columns(names):
    columns = np.ones((len(FRAME), 1))
    for name in names:
        values = FRAME[name].to_numpy()[:, None]
        own = values if name in "xz" else values == np.unique(values)
        columns = (columns[:, :, None] * own[:, None, :]).reshape(len(FRAME), -1)
    return columns


@settings(max_examples=120)
@given(st.lists(generate_products(list("xzfgh"), 1, 3), min_size=1, max_size=4), st.booleans())
def test_any_terms_in_any_order_span_their_cells_without_redundancy(products, has_intercept):
    formula = f"y ~ {int(has_intercept)} + " + " + ".join(map(":".join, products))
    model = build_quiet_model(formula, FRAME).resolved
    ours = np.hstack([block.to_dense() for block in model.training_data.blocks.values()])
    every = np.hstack([indicator_columns(names) for names in products + [[]] * has_intercept])
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(every) == rank(np.hstack([ours, every]))


@pytest.mark.parametrize(
    "side",
    ["(1|g)", "(x|g)", "(0 + x|g)", "(f|h)", "(0 + g|h)", "(x + z|g:h)", "(1|g/h)", "(x|g + k)", "(x:z|h)"],
)
def test_group_columns_match_formulae(side):
    model, reference = resolve_formula(f"y ~ {side}"), formulae.design_matrices(f"y ~ {side}", FRAME).group
    assert {term.name for term in model.terms} - {"Intercept"} == set(reference.terms)
    for term in model.terms[1:]:
        levels, expected = len(term.index.labels), reference[term.name]
        ours = model.training_data.blocks[term.name].to_dense().reshape(len(FRAME), -1, levels)
        expected = expected.toarray() if hasattr(expected, "toarray") else expected
        np.testing.assert_allclose(ours.transpose(0, 2, 1).reshape(len(FRAME), -1), expected)
        assert list(term.index.labels) == reference.terms[term.name].groups


@pytest.mark.parametrize(
    ("formulas", "family"),
    [
        (
            ["y ~ x * g + C(k) + f:z + poly(w, 2) + (1 + x|h) + (0 + f|g:h)", "sigma ~ z + f + (1|h)"],
            "gaussian",
        ),
        (["g ~ x + f + (1|h)"], "categorical"),
        (["rank ~ x + f"], "cumulative"),
    ],
)
def test_names_dims_and_coordinates_are_bambis(formulas, family):
    import bambi as bmb
    import pandas as pd

    from bayesform.models.idata import build_parameter_dataset

    frame = FRAME.assign(rank=pd.Categorical(FRAME.h, ordered=True))
    bambi = bmb.Model(bmb.Formula(*formulas), frame, family=family)
    fitted = bambi.fit(
        2, 2, chains=1, inference_method="pymc", init="adapt_diag", compile_kwargs={"mode": "FAST_COMPILE"},
        progressbar=False, compute_convergence_checks=False,
        nuts={"max_treedepth": 1, "early_max_treedepth": 1},
    ).posterior  # fmt: skip
    model = build_quiet_model(formulas, frame, family=family).resolved
    ours = build_parameter_dataset(model, {p.name: np.zeros((1, 2, *p.shape)) for p in model.reported})
    assert set(ours.data_vars) == set(fitted.data_vars)
    for name, variable in ours.data_vars.items():
        assert set(variable.dims) == set(fitted[name].dims), name
        for dim in variable.dims[2:]:
            assert list(variable[dim].values) == list(map(str, fitted[name][dim].values)), dim
