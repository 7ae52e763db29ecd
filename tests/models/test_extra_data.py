import numpy as np
import pandas as pd
import pytest

import bayesform as bf

RNG = np.random.default_rng(3)
ROWS = pd.DataFrame({"x": RNG.uniform(-2, 2, 40), "y": RNG.normal(size=40)})


def test_list_stands_for_its_literal():
    named = bf.model("y ~ bs(x, knots=k)", ROWS, extra_data={"k": np.array([-0.5, 1.0])})
    literal = bf.model("y ~ bs(x, knots=[-0.5, 1.0])", ROWS)
    np.testing.assert_array_equal(
        named.resolved.training_data.blocks["bs(x, knots=k)"].to_dense(),
        literal.resolved.training_data.blocks["bs(x, knots=[-0.5, 1.0])"].to_dense(),
    )


def test_tables_are_saved_with_the_fit(tmp_path):
    matrix = pd.DataFrame(np.eye(2), index=["a", "b"], columns=["a", "b"])
    (tmp_path / "edges.csv").write_text("from,to\n007,010\n010,011\n")
    (tmp_path / "matrix.csv").write_text(",01,02,03\n01,1,0.5,0\n02,0.5,1,0\n03,0,0,1\n")
    (tmp_path / "model.yaml").write_text(
        "formula: y ~ bs(x, knots=k)\nextra_data: {W: edges.csv, k: [0], B: matrix.csv}\n"
    )
    fit = bf.model(tmp_path / "model.yaml", ROWS, extra_data={"A": matrix}).fit(seed=1)
    (tmp_path / "edges.csv").unlink()
    loaded = bf.load(fit.save(tmp_path / "fit.nc"))
    values = loaded.model.resolved.spec.extra_data
    assert values["A"].frame.equals(matrix)
    assert values["W"].frame.astype(str).to_numpy().tolist() == [["007", "010"], ["010", "011"]]
    assert list(values["B"].frame.iloc[:, 0]) == list(values["B"].frame.columns[1:]) == ["01", "02", "03"]
    shared = bf.load(fit.save(tmp_path / "shared.nc", include_data=False))
    assert shared.model.resolved.spec.extra_data == {"k": [0]}
    assert shared.predict(ROWS).equals(fit.predict(ROWS))


@pytest.mark.parametrize(("value", "message"), [(np.eye(2), "needs labels"), ("absent.csv", "no data file")])
def test_invalid_value_is_rejected(value, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ x", ROWS, extra_data={"A": value})
