"""Checks Python functions against a format-1 fit, which has no fingerprints.

It did store values that depend on the functions: the response, the state of transforms, and beside a default
intercept each fixed effect's column means (`shifts`) and the intercept's scale over their sds (`unit`).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesform.errors import BayesformError
from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel

type Json = dict[str, Any]

RELATIVE_TOLERANCE = 1e-6
# Where a transform's state holds the mean of its argument.
MEAN_POSITIONS = {"center": 0, "scale": 0, "standardize": 0, "poly": 1}


def compare_format_1_calls(
    model: ResolvedModel, structure: Json, observed: np.ndarray | None
) -> Iterator[tuple[str, bool]]:
    """Each call that `structure` and the saved rows can check, and whether `model.functions` reproduce it."""
    if model.frame is None:
        return
    for node, is_same in _compare_nodes(model, structure, observed):
        yield from ((str(inner), is_same) for inner in node.walk() if inner.calls(*model.functions))


def _compare_nodes(
    model: ResolvedModel, structure: Json, observed: np.ndarray | None
) -> Iterator[tuple[Node, bool]]:
    rows, response = model.rows(), structure["response"]

    def evaluate(stored: Json) -> np.ndarray:
        try:
            return np.asarray(rows(_decode_node(stored)), dtype=float).reshape(len(rows), -1)
        except BayesformError, ValueError:
            return np.full((len(rows), 1), np.nan)

    node = _decode_node(response["value"])
    if observed is not None and observed.ndim == 1 and not response["levels"]:
        yield node, np.allclose(evaluate(response["value"])[:, 0], observed, rtol=RELATIVE_TOLERANCE, atol=0)
    for stored in _find_calls(structure["predictors"]):
        node = _decode_node(stored)
        state = structure["learned"].get(str(node), [])
        if node.value in MEAN_POSITIONS and len(state) > 1 and stored["args"][0]["kind"] != "keyword":
            x = evaluate(stored["args"][0])
            errors = [x.mean() - state[MEAN_POSITIONS[node.value]]]
            errors += [x.std() - state[1]] if node.value in ("scale", "standardize") else []
            yield node, bool(np.abs(errors).max() <= RELATIVE_TOLERANCE * (x.std() + abs(x.mean())))
    weights = evaluate(response["weights"])[:, 0] if response["weights"] else None
    for predictor in structure["predictors"]:
        terms = [term for term in predictor["terms"] if term["index"] is None and not term["zero_sum"]]
        intercept = next(
            (structure["parameters"][term["name"]] for term in terms if not term["factors"]), None
        )
        for term in terms:
            if not intercept or [factor["kind"] for factor in term["factors"]] != ["numeric"]:
                continue
            stored, parameter = term["factors"][0]["node"], structure["parameters"][term["name"]]
            columns, node = evaluate(stored), _decode_node(stored)
            mean = np.average(columns, axis=0, weights=weights)
            sd = np.sqrt(np.average((columns - mean) ** 2, axis=0, weights=weights))
            if len(mean) != term["factors"][0]["width"]:
                yield node, False
                continue
            if term["name"] in intercept["shifts"]:
                expected = np.array(intercept["shifts"][term["name"]][0][: len(mean)])
                yield node, bool(np.all(np.abs(mean - expected) <= RELATIVE_TOLERANCE * (sd + np.abs(mean))))
            # A term that shares a column with another was scaled by its residual sd instead.
            others = (other for other in terms if other is not term)
            is_alone = not any(_list_columns(other) & set(node.names()) for other in others)
            if is_alone and {*intercept["sources"], *parameter["sources"]} == {"default"}:
                step = sd * parameter["unit"][: len(sd)]
                yield node, np.allclose(step, intercept["unit"][0], rtol=RELATIVE_TOLERANCE, atol=0)


def _find_calls(value: object) -> Iterator[Json]:
    if isinstance(value, dict) and value.get("kind") == "call":
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _find_calls(child)


def _list_columns(term: Json) -> set[str]:
    return {name for factor in term["factors"] for name in _decode_node(factor["node"]).names()}


def _decode_node(stored: Json) -> Node:
    return Node(stored["kind"], stored["value"], tuple(map(_decode_node, stored["args"])))
