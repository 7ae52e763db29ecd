"""New data replay the training transforms."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesform as bf
from bayesform.models.definition import ModelDefinition
from bayesform.storage.model_codec import decode_model, encode_model
from tests.models.support import build_quiet_model, build_table, predict_at, sample_point

FRAME = build_table(96).assign(
    flag=lambda frame: frame.w > 1,
    grade=lambda frame: pd.Categorical(frame.h, list("sprq"), ordered=True),
    rival=lambda frame: frame.g.map({"a": "b", "b": "c", "c": "d"}),
)
SIDES = [
    "scale(x) * center(z) + offset(log(w))", "bs(x, df=5):f + poly(z, 3)", "scale(log(w)) + I(scale(x) ** 2)",
    "C(k) * g + flag", "C(flag) + S(h) + T(g, 'b')", "C(g, levels=['c', 'a', 'b']) + binary(h, 'q')",
    "grade + (x|k) + (f|g:h)", "mo(grade) + mo(k)", "I(grade >= 'r') + I(g == 'b') + I(k > 10)",
    "s(x, by=g) + hsgp(z, w, m=3, c=2)", "pair(g, rival) + (x|mm(g, rival, weights=[w, 1]))",
    "C(x > 1) + x:pair(g, rival)",
]  # fmt: skip
RETYPINGS = {
    "as given": lambda rows: rows,
    "objects": lambda rows: rows.astype(object),
    "text": lambda rows: rows.astype(object).map(str),
    "floats": lambda rows: rows.astype({"k": float}),
    "other categories": lambda rows: rows.assign(
        **{
            name: pd.Categorical(list(rows[name]), sorted(set(FRAME[name]))[::-1], True)
            for name in ("g", "grade")
        }
    ),
    "arrow": lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
    "flags as integers": lambda rows: rows.astype({"flag": int}),
}


@pytest.mark.parametrize("side", SIDES)
def test_any_rows_in_any_form_predict_as_in_the_full_table(side):
    model = build_quiet_model(f"y ~ {side}", FRAME)
    values = sample_point(model)
    whole = predict_at(model, values)

    @settings(max_examples=3)
    @given(st.lists(st.integers(0, 95), min_size=1, max_size=12))
    def check(chosen):
        for name, retyped in RETYPINGS.items():
            found = predict_at(model, values, retyped(FRAME.iloc[chosen]).drop(columns="y").iloc[:, ::-1])
            np.testing.assert_allclose(found, whole[chosen], atol=1e-10, err_msg=name)

    check()


@pytest.mark.parametrize("side", SIDES)
def test_model_definition_survives_json(side):
    model = build_quiet_model(f"y ~ {side}", FRAME).resolved
    expected = ModelDefinition(
        **{name: getattr(model, name) for name in ModelDefinition.__dataclass_fields__}
    )
    assert decode_model(json.loads(json.dumps(encode_model(model)))) == expected


def test_an_ordered_comparison_follows_the_levels_not_the_alphabet():
    model = bf.model("y ~ 0 + I(grade >= 'r')", FRAME)
    found = predict_at(
        model, sample_point(model, **{"I(grade >= 'r')": 1}), pd.DataFrame({"grade": list("sprq")})
    )
    assert list(found) == [0, 0, 1, 1]


def test_a_passed_function_must_not_look_across_rows():
    functions = {"double": lambda x: 2 * x, "demean": lambda x: x - x.mean()}
    model = bf.model("y ~ 0 + double(scale(x))", FRAME, functions=functions)
    assert predict_at(model, sample_point(model), FRAME[5:6]) == pytest.approx(
        predict_at(model, sample_point(model))[5]
    )
    with pytest.raises(bf.BayesformError, match="depends on the other rows"):
        bf.model("y ~ demean(x)", FRAME, functions=functions)
