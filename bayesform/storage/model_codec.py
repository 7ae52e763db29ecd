"""A model definition to and from `ModelJson`."""

from itertools import groupby

from bayesform.distributions.prior import Prior
from bayesform.formula.node import Node
from bayesform.formula.serialization import NodeJson, decode_node, decode_nodes, encode_node, encode_nodes
from bayesform.models.definition import Likelihood, ModelDefinition, Parameter
from bayesform.models.finalize import assign_prior_structures
from bayesform.spec.schema import CustomFamily
from bayesform.storage import model_schema as schema
from bayesform.terms.autoregression import AutoregressionTerm
from bayesform.terms.base import NonlinearForm, Predictor
from bayesform.terms.latent import LatentColumn
from bayesform.terms.parameter_builder import Axis, Role
from bayesform.terms.registry import decode_term, encode_term
from bayesform.terms.response import Response

STORED_ROLES = {Role.HYPERPARAMETER: "hyperparameter"}
ROLES = {stored: role for role, stored in STORED_ROLES.items()}


def encode_model(model: ModelDefinition) -> schema.ModelJson:
    return {
        "likelihoods": [_encode_likelihood(likelihood) for likelihood in model.likelihoods],
        "parameters": [_encode_parameter(parameter) for parameter in model.parameters.values()],
        "correlations": {name: list(effects) for name, effects in model.correlations.items()},
        "transform_state": {call: list(state) for call, state in model.transform_state.items()},
        "text_columns": list(model.text_columns),
        "row_count": model.row_count,
        "data_source": model.source,
        "simulated": model.simulated,
        "notes": list(model.notes),
        "unobserved_rows": model.unobserved_rows,
        "imputation_count": model.imputation_count,
    }


def decode_model(stored: schema.ModelJson) -> ModelDefinition:
    """Raises ValueError where the parts of `stored` are inconsistent."""
    likelihoods = tuple(map(_decode_likelihood, stored["likelihoods"]))
    if not likelihoods:
        raise ValueError("the model has no likelihood")
    parameters = {parameter["name"]: _decode_parameter(parameter) for parameter in stored["parameters"]}
    correlations = {name: tuple(effects) for name, effects in stored["correlations"].items()}
    return ModelDefinition(
        likelihoods=likelihoods,
        parameters=assign_prior_structures(parameters, likelihoods, correlations),
        correlations=correlations,
        transform_state={call: tuple(state) for call, state in stored["transform_state"].items()},
        text_columns=tuple(stored["text_columns"]),
        row_count=stored["row_count"],
        source=stored["data_source"],
        simulated=stored["simulated"],
        notes=tuple(stored["notes"]),
        unobserved_rows=stored["unobserved_rows"],
        imputation_count=stored["imputation_count"],
    )


def _encode_likelihood(likelihood: Likelihood) -> schema.LikelihoodJson:
    stored: schema.LikelihoodJson = {
        "family": _encode_family(likelihood),
        "response": _encode_response(likelihood.response),
        "predictors": [_encode_predictor(predictor) for predictor in likelihood.predictors],
        "prefix": likelihood.prefix,
    }
    if likelihood.autoregression:
        stored["autoregression"] = likelihood.autoregression.to_json()
    return stored


def _decode_likelihood(stored: schema.LikelihoodJson) -> Likelihood:
    predictors = tuple(map(_decode_predictor, stored["predictors"]))
    response = _decode_response(stored["response"])
    return Likelihood(
        stored["family"]["name"],
        response,
        predictors,
        stored["prefix"],
        _decode_custom_family(stored["family"]),
        AutoregressionTerm.from_json(term) if (term := stored.get("autoregression")) else None,
    )


def _encode_family(likelihood: Likelihood) -> schema.FamilyJson:
    stored: schema.FamilyJson = {"name": likelihood.family_name}
    if custom := likelihood.custom_family:
        stored["custom"] = {
            "support": custom.support,
            "links": list(custom.parameters.items()),
            "log_density": custom.log_density,
            "mean": custom.mean,
            "log_cdf": custom.log_cdf,
        }
    return stored


def _decode_custom_family(stored: schema.FamilyJson) -> CustomFamily | None:
    if (custom := stored.get("custom")) is None:
        return None
    return CustomFamily(
        support=custom["support"],
        parameters=dict(custom["links"]),
        log_density=custom["log_density"],
        mean=custom["mean"],
        log_cdf=custom["log_cdf"],
    )


def _encode_optional(node: Node | None) -> NodeJson | None:
    return None if node is None else encode_node(node)


def _decode_optional(stored: NodeJson | None) -> Node | None:
    return None if stored is None else decode_node(stored)


def _encode_response(response: Response) -> schema.ResponseJson:
    stored: schema.ResponseJson = {
        "name": response.name,
        "expression": encode_node(response.value),
        "levels": list(response.levels),
        "event": response.event,
        "trials": _encode_optional(response.trials),
        "weights": _encode_optional(response.weights),
        "standard_error": _encode_optional(response.error),
        "censoring_status": _encode_optional(response.status),
        "interval_end": _encode_optional(response.interval_end),
        "lower_bound": _encode_optional(response.lower),
        "upper_bound": _encode_optional(response.upper),
        "constrained": response.constrained,
        "is_imputed": response.is_imputed,
    }
    if response.measurement_error:
        stored["measurement_error"] = encode_node(response.measurement_error)
    return stored


def _decode_response(stored: schema.ResponseJson) -> Response:
    return Response(
        name=stored["name"],
        value=decode_node(stored["expression"]),
        levels=tuple(stored["levels"]),
        event=stored["event"],
        trials=_decode_optional(stored["trials"]),
        weights=_decode_optional(stored["weights"]),
        error=_decode_optional(stored["standard_error"]),
        status=_decode_optional(stored["censoring_status"]),
        interval_end=_decode_optional(stored["interval_end"]),
        lower=_decode_optional(stored["lower_bound"]),
        upper=_decode_optional(stored["upper_bound"]),
        constrained=stored["constrained"],
        is_imputed=stored["is_imputed"],
        measurement_error=_decode_optional(stored.get("measurement_error")),
    )


def _encode_predictor(predictor: Predictor) -> schema.PredictorJson:
    if (form := predictor.nonlinear) is None:
        return _encode_linear_predictor(predictor)
    return {
        "kind": "nonlinear",
        "parameter": predictor.parameter,
        "link": predictor.link,
        "expression": encode_node(form.expression),
        "predictors": list(map(_encode_linear_predictor, form.predictors)),
        "covariates": {name: encode_node(node) for name, node in form.covariates},
        "latent_columns": [
            {"expression": encode_node(each.value), "standard_error": _encode_optional(each.error)}
            for each in form.latent_columns
        ],
    }


def _encode_linear_predictor(predictor: Predictor) -> schema.LinearPredictorJson:
    return {
        "kind": "linear",
        "parameter": predictor.parameter,
        "link": predictor.link,
        "terms": [encode_term(term) for term in predictor.terms],
        "offsets": encode_nodes(predictor.offsets),
    }


def _decode_predictor(stored: schema.PredictorJson) -> Predictor:
    if stored["kind"] == "nonlinear":
        covariates = tuple((name, decode_node(node)) for name, node in stored["covariates"].items())
        predictors = tuple(map(_decode_predictor, stored["predictors"]))
        columns = tuple(
            LatentColumn(decode_node(each["expression"]), _decode_optional(each["standard_error"]))
            for each in stored["latent_columns"]
        )
        form = NonlinearForm(decode_node(stored["expression"]), predictors, covariates, columns)
        return form.build_predictor(stored["parameter"], stored["link"])
    terms = tuple(map(decode_term, stored["terms"]))
    return Predictor(stored["parameter"], stored["link"], terms, decode_nodes(stored["offsets"]))


def _encode_prior(prior: Prior) -> schema.PriorJson:
    arguments = [_encode_prior(value) if isinstance(value, Prior) else value for value in prior.args]
    return {"distribution": prior.name, "arguments": arguments}


def _decode_prior(stored: schema.PriorJson) -> Prior:
    arguments = (_decode_prior(value) if isinstance(value, dict) else value for value in stored["arguments"])
    return Prior(stored["distribution"], tuple(arguments))


def _encode_parameter(parameter: Parameter) -> schema.ParameterJson:
    runs = groupby(zip(parameter.priors, parameter.sources, strict=True))
    return {
        "name": parameter.name,
        "role": STORED_ROLES.get(parameter.role, parameter.role.value),
        "axes": [{"dimension": axis.dim, "labels": list(axis.labels)} for axis in parameter.axes],
        "priors": [
            {"prior": _encode_prior(prior), "source": source, "count": len(list(run))}
            for (prior, source), run in runs
        ],
        "initial_value": list(parameter.initial_value),
        "initial_scale": list(parameter.initial_scale),
        "prior_centering": {
            name: [list(row) for row in rows] for name, rows in parameter.prior_centering.items()
        },
    }


def _decode_parameter(stored: schema.ParameterJson) -> Parameter:
    runs, size = stored["priors"], len(stored["initial_value"])
    # Checked before expansion, so that a wrong count cannot exhaust memory.
    if any(run["count"] < 1 for run in runs) or sum(run["count"] for run in runs) != size:
        raise ValueError(f"the priors of {stored['name']} do not match its shape")
    priors: list[Prior] = []
    sources: list[str] = []
    for run in runs:
        priors += [_decode_prior(run["prior"])] * run["count"]
        sources += [run["source"]] * run["count"]
    parameter = Parameter(
        name=stored["name"],
        role=ROLES.get(stored["role"]) or Role(stored["role"]),
        axes=tuple(Axis(axis["dimension"], tuple(axis["labels"])) for axis in stored["axes"]),
        priors=tuple(priors),
        sources=tuple(sources),
        initial_value=tuple(stored["initial_value"]),
        initial_scale=tuple(stored["initial_scale"]),
        prior_centering={name: tuple(map(tuple, rows)) for name, rows in stored["prior_centering"].items()},
    )
    if parameter.size != size:
        raise ValueError(f"the priors of {stored['name']} do not match its shape")
    return parameter
