"""The second model that a key names, such as the severity model of `pure_premium`."""

from dataclasses import replace

from bayesform.data.options import ReadOptions
from bayesform.diagnostics.inference import sample_posterior
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.models.resolve import parse_request_formula, resolve_model
from bayesform.models.table import load_table
from bayesform.outputs.context import OutputContext
from bayesform.prediction.posterior import Posterior, build_dry_run_posterior
from bayesform.spec.registry import build_request
from bayesform.spec.request import Layer


def fit_related_model(context: OutputContext, target: str | dict[str, object]) -> OutputContext:
    """`target` is a registry name, a YAML file or its keys. It is fitted once for all outputs."""
    if not isinstance(related := context.cache.get(f"fit:{target}"), OutputContext):
        model = _resolve_related_model(context, target)
        if context.is_dry_run:
            related = OutputContext(build_dry_run_posterior(model), is_dry_run=True)
        else:
            trace, sampling, diagnostics = sample_posterior(model)
            related = OutputContext(Posterior(model, trace.draws, sampling.seed), None, diagnostics)
        context.cache[f"fit:{target}"] = related
    return related


def _resolve_related_model(context: OutputContext, target: str | dict[str, object]) -> ResolvedModel:
    """It uses the first model's training rows, unless it names a file of its own."""
    model, spec = context.model, context.model.spec
    settings: dict[str, object] = {"seed": context.posterior.seed, "progress": spec.sampler.progress}
    if isinstance(target, dict):
        request = build_request(None, settings=settings | target)
    else:
        request = build_request(target, settings=settings)
    if request.spec.data:
        return resolve_model(request)
    if not spec.data:
        if model.table is None:
            raise SpecError(f"This fit was saved without its data. Give '{target}' its own `data`.")
        return resolve_model(replace(request, frame=model.table))
    # The file is read again, since only the first model's columns were parsed strictly.
    source = spec.model_dump(mode="json", include={"data", *ReadOptions.model_fields}, exclude_defaults=True)
    request = request.with_layer(Layer(source))
    table = load_table(request, parse_request_formula(request))
    is_training_row = table.rows.index.isin(model.rows().frame.index)
    return resolve_model(request, replace(table, rows=table.rows[is_training_row]))
