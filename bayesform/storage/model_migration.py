"""The model definition of format 1 as that of format 2. It works on JSON alone and imports no model class."""

from typing import Any

type Json = dict[str, Any]

RESPONSE_NODES = {
    "value": "expression", "trials": "trials", "weights": "weights", "error": "standard_error",
    "status": "censoring_status", "interval_end": "interval_end", "lower": "lower_bound",
    "upper": "upper_bound",
}  # fmt: skip
FACTOR_KEYS = {
    "node": "expression", "nodes": "expressions", "width": "column_count", "labels": "levels",
    "base": "reference_index", "full": "full_rank", "ends": "bounds", "centre": "center",
    "counts": "basis_counts", "span": "max_distance", "shared": "share_covariance",
}  # fmt: skip
TERM_KINDS = {"smooth": "smooth", "process": "gaussian_process"}


def migrate_model_from_format_1(structure: Json, repeats: dict[str, list[int]]) -> Json:
    """`structure` and `repeats` are the keys of a format-1 record."""
    likelihood = {
        "family": {"name": structure["family_name"]},
        "response": _migrate_response(structure["response"]),
        "predictors": [_migrate_predictor(predictor) for predictor in structure["predictors"]],
        "prefix": "",
    }
    return {
        "likelihoods": [likelihood],
        "parameters": [
            _migrate_parameter(old, repeats[name]) for name, old in structure["parameters"].items()
        ],
        "correlations": structure["correlations"],
        "transform_state": structure["learned"],
        "text_columns": structure["text_columns"],
        "row_count": structure["row_count"],
        "data_source": structure["source"],
        "simulated": structure["simulated"],
        "notes": structure["notes"],
        "unobserved_rows": structure["fixtures"],
        "imputation_count": 1,
    }


def _migrate_node(old: Json) -> Json:
    children = [_migrate_node(child) for child in old["args"]]
    return {"kind": old["kind"], "value": old["value"], "children": children, "position": old["position"]}


def _migrate_response(old: Json) -> Json:
    nodes = {new: old[key] and _migrate_node(old[key]) for key, new in RESPONSE_NODES.items()}
    return (
        {key: old[key] for key in ("name", "levels", "event", "constrained")} | nodes | {"is_imputed": False}
    )


def _migrate_predictor(old: Json) -> Json:
    return {
        "kind": "linear",
        "parameter": old["parameter"],
        "link": old["link"],
        "terms": [_migrate_term(term) for term in old["terms"]],
        "offsets": [_migrate_node(node) for node in old["offsets"]],
    }


def _migrate_factor(old: Json) -> Json:
    factor = {FACTOR_KEYS.get(key, key): value for key, value in old.items()}
    if "node" in old:
        return factor | {"expression": _migrate_node(old["node"])}
    return factor | {"expressions": [_migrate_node(node) for node in old["nodes"]]}


def _migrate_term(old: Json) -> Json:
    term = {key: old[key] for key in ("name", "text", "zero_sum")}
    term["factors"] = [_migrate_factor(factor) for factor in old["factors"]]
    if old["index"] is None:
        is_monotonic = any(factor["kind"] == "monotonic" for factor in old["factors"])
        return term | {"kind": "monotonic" if is_monotonic else "fixed"}
    index = _migrate_factor(old["index"])
    if index["kind"] == "smooth":
        # Format 1 had evenly spaced knots.
        (lower, upper), interval_count = index.pop("bounds"), len(index["projection"]) - 3
        index["knots"] = [lower + (upper - lower) * i / interval_count for i in range(interval_count + 1)]
    if index["kind"] in TERM_KINDS:
        return term | index | {"kind": TERM_KINDS[index["kind"]]}
    return term | {"kind": "group", "grouping": index}


def _migrate_prior(old: Json) -> Json:
    arguments = [_migrate_prior(value) if isinstance(value, dict) else value for value in old["args"]]
    return {"distribution": old["name"], "arguments": arguments}


def _migrate_parameter(old: Json, counts: list[int]) -> Json:
    runs = zip(old["priors"], old["sources"], counts, strict=True)
    return {
        "name": old["name"],
        "role": "hyperparameter" if old["role"] == "hyper" else old["role"],
        "axes": [{"dimension": dimension, "labels": labels} for dimension, labels in old["axes"]],
        "priors": [
            {"prior": _migrate_prior(prior), "source": source, "count": count}
            for prior, source, count in runs
        ],
        "initial_value": old["start"],
        "initial_scale": old["unit"],
        "prior_centering": old["shifts"],
    }
