"""Commands that look at models without sampling them."""

import json
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bayesform.cli.options import Assignments, Data, Simulated, Target, parse_assignments
from bayesform.errors import BayesformError, BayesformWarning, build_located_error, format_list

if TYPE_CHECKING:
    from bayesform.spec.request import Request


def list_entries() -> int:
    """List the registry's entries, with those in the directories that BAYESFORM_FORMULAS names."""
    from bayesform.spec.registry import entries
    from bayesform.spec.yaml_text import read_yaml

    files = entries()
    width = max(map(len, files))
    for name, file in sorted(files.items()):
        try:
            description = " ".join(str(read_yaml(file)[0].get("description") or "").split())
        except BayesformError as error:
            description = f"Unreadable. {error}"
        print(f"{name:{width}}  {description}".rstrip())
    return 0


def show(
    target: Target, /, *, data: Data = None, simulated: Simulated = False, assignments: Assignments = None
) -> int:
    """Print a model, each of its priors and where that came from. Without data, print what is stated."""
    from bayesform.datasets import UnavailableError
    from bayesform.runs.jobs import build_jobs
    from bayesform.spec.registry import build_request

    request = build_request(target, data, parse_assignments(assignments, simulated))
    if request.spec.description:
        print(request.spec.description, end="\n\n")
    if not (request.spec.data or request.spec.dataset or request.spec.models):
        print(_format_unresolved_model(request, "There are no data: pass --data FILE."))
        return 0
    try:
        jobs, failures = build_jobs(request)
    except BayesformError as error:
        if request.spec.models or not _is_caused_by(error, UnavailableError):
            raise
        print(_format_unresolved_model(request, str(error)))
        return 0
    print("\n\n".join(f"== {job.name}\n" * bool(job.name) + str(job.model) for job in jobs))
    _raise_for_failures(failures)
    return 0


def _is_caused_by(error: BaseException | None, kind: type[Exception]) -> bool:
    return error is not None and (isinstance(error, kind) or _is_caused_by(error.__context__, kind))


def _raise_for_failures(failures: dict[str, str]) -> None:
    if failures:
        name, reason = next(iter(failures.items()))
        raise BayesformError(
            f"These segments cannot be fitted: {format_list(failures)}. In '{name}': {reason}"
        )


def _format_unresolved_model(request: Request, reason: str) -> str:
    from bayesform.models.formulas import list_responses
    from bayesform.models.resolve import parse_request_formula
    from bayesform.results.display import format_sections

    spec = request.spec
    responses = list_responses(spec, parse_request_formula(request))
    header = [("Formula", " ".join(text.split())) for text in spec.formula]
    if len(responses) > 1:
        header += [("Family", f"{each.family.name} for {each.response.name}") for each in responses]
    else:
        family = responses[0].family
        link = spec.link.get(family.parent) if isinstance(spec.link, dict) else spec.link
        header.append(("Family", f"{family.name}, {link or family.links[0]} link"))
    header.append(
        ("Data", f"{spec.dataset or 'none'} (not read)" + f" where {spec.filter}" * bool(spec.filter))
    )
    priors = list(_list_user_priors(request, spec.priors, ()))
    warnings.warn(reason, BayesformWarning, stacklevel=1)
    note = "Default priors are scaled to the data, and terms and levels are checked against them."
    return format_sections([header, priors and [("Parameter", "Prior", "From"), *priors], note])


def _list_user_priors(request: Request, value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    from bayesform.distributions.prior import read_prior

    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _list_user_priors(request, item, (*path, str(key)))
        return
    name, source_location = (
        path[0] + "".join(f"[{level}]" for level in path[1:]),
        request.locate("priors", *path).where,
    )
    try:
        yield name, str(read_prior(value)), source_location or "stated"
    except BayesformError as error:
        raise build_located_error(source_location, f"In the prior for {name}: {error}") from None


def check(
    target: Target, /, *, data: Data = None, simulated: Simulated = False, assignments: Assignments = None
) -> int:
    """Validate the keys, formula, data and priors of a model, without sampling."""
    from bayesform.runs.jobs import build_jobs
    from bayesform.spec.registry import build_request

    request = build_request(target, data, parse_assignments(assignments, simulated))
    jobs, failures = build_jobs(request)
    for job in jobs:
        resolved, name = job.model.resolved, f" ({job.name})" * bool(job.name)
        size = sum(int(parameter.is_free.sum()) for parameter in resolved.reported)
        print(
            f"OK{name}: {resolved.row_count:,} rows from {resolved.source}, {size:,} parameters, "
            f"{job.model.engine} engine."
        )
    _raise_for_failures(failures)
    return 0


def schema() -> int:
    """Print the JSON Schema of YAML files, for editors."""
    from bayesform.spec.schema import build_json_schema

    print(json.dumps(build_json_schema(), indent=2))
    return 0
