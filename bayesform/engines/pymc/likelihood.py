"""A response given its linear predictors: PyMC's distribution where that is exact, else our expression."""

from collections.abc import Mapping

import numpy as np

from bayesform.distributions.expressions import evaluate_expression, simplify_expression
from bayesform.distributions.likelihood import split_log_likelihood
from bayesform.distributions.links import LINKS, SCALAR_LINKS, apply_inverse_link
from bayesform.distributions.paired import PairedFamily, split_paired_likelihood
from bayesform.distributions.support import Support
from bayesform.engines.pymc.builder import DescriptionBuilder
from bayesform.engines.pymc.code import format_call, format_comment, format_items, format_literal, indent_code
from bayesform.engines.pymc.expressions import format_expression, format_function
from bayesform.engines.pymc.priors import PriorWriter
from bayesform.engines.pymc.processes import format_residual_process
from bayesform.formula.node import Node
from bayesform.formula.simplification import ONE, ZERO, make_name, substitute
from bayesform.models.definition import DesignData, Likelihood, ResolvedModel
from bayesform.terms.base import ROW_DIMENSION, Axis
from bayesform.terms.response import ResponseData

SOFTMAX = "pt.special.softmax(pt.concatenate([pt.zeros_like({0}[:, :1]), {0}], axis=1), axis=1)"


def has_exact_counterpart(likelihood: Likelihood, observed: ResponseData) -> bool:
    """Whether PyMC's log-density is ours. Its tail probabilities are not: most are -inf beyond 1e-16."""
    distribution = likelihood.family.distribution
    return (
        distribution.pymc is not None
        and distribution.is_pymc_exact
        and distribution.support is not Support.ORDINAL
        and all(LINKS[predictor.link].is_pymc_exact for predictor in likelihood.predictors)
        and observed.censored is None
        and observed.truncation is None
    )


def get_observed_name(model: ResolvedModel, likelihood: Likelihood) -> str:
    name = likelihood.response.name
    return name + "_observed" * (name in model.parameters)


class LikelihoodWriter:
    """`predictors` has the identifier of each linear predictor, by family parameter."""

    def __init__(
        self,
        builder: DescriptionBuilder,
        variables: PriorWriter,
        likelihood: Likelihood,
        data: DesignData,
        predictors: Mapping[str, str],
    ) -> None:
        self.builder, self.variables, self.predictors = builder, variables, predictors
        self.likelihood, self.family, self.observed = likelihood, likelihood.family, data.response_data
        self.response = likelihood.response

    def write(self) -> None:
        builder, observed = self.builder, self.observed
        builder.statements.append("")
        y, name = (
            self._format_response(),
            builder.create_variable_name(get_observed_name(builder.model, self.likelihood)),
        )
        dims = format_literal(ROW_DIMENSION)
        if observed.y.ndim > 1:
            axis = Axis(f"{self.response.name}_dim", self.response.levels)
            dims = format_literal([ROW_DIMENSION, builder.get_dim(axis)])
        if term := self.likelihood.autoregression:
            nodes, inputs = self.bind_parameters(on_natural_scale=True)
            parameters = {key: format_expression(node, inputs) for key, node in nodes.items()}
            builder.statements.append(
                format_residual_process(
                    builder, self.variables, term, name, parameters, observed=y, dims=dims
                )
            )
            return
        is_exact = has_exact_counterpart(self.likelihood, observed)
        if is_exact and observed.weights is None:
            nodes, inputs = self.bind_parameters(on_natural_scale=True)
            builder.statements.append(self._format_counterpart(nodes, inputs, name, observed=y, dims=dims))
            return
        if is_exact:
            options = self._describe_weighted()
        elif self.family.support is Support.ORDINAL:
            options = self._describe_ordinal(y)
        else:
            options = self._describe_cases()
        if observed.weights is not None:
            options["weights"] = builder.store_column(
                str(self.response.weights or f"{self.response.name} is observed"), observed.weights
            )
        builder.statements.append(format_call("observe", name, y, **options, dims=dims))

    def _format_response(self) -> str:
        builder, response, y = self.builder, self.response, self.observed.y
        y = y.astype(np.int64) if self.family.support.is_discrete else y
        if y.ndim > 1:
            columns = map(builder.store_column, response.levels, y.T, strict=True)
            return format_call("np.column_stack", format_items("[", columns, "]"))
        if response.event is not None:
            builder.statements.append(format_comment(f"1 means that {response.name} is {response.event}."))
        elif response.levels:
            column = builder.store_levels(response.name, response.levels, y)
            return builder.assign(
                f"{response.name}_index",
                f"pd.Index({format_literal(response.levels)}).get_indexer(data[{column}])",
            )
        return builder.store_column(response.name, y)

    def bind_parameters(self, *, on_natural_scale: bool) -> tuple[dict[str, Node], dict[str, str]]:
        """Each family parameter as an expression in some identifiers, and the code of those identifiers."""
        nodes, prefix = dict[str, Node](), self.likelihood.prefix
        links = {predictor.parameter: predictor.link for predictor in self.likelihood.predictors}
        for auxiliary in (each for each in self.family.auxiliaries if each.name not in links):
            code = self.variables[
                self.likelihood.find_auxiliary_name(auxiliary.name, self.builder.model.parameters)
            ].code
            for index, name in enumerate(auxiliary.element_names):
                is_element = bool(auxiliary.simplex_size)
                nodes[name] = make_name(
                    self.builder.assign(prefix + name, f"{code}[{index}]") if is_element else code
                )
        for name in links:
            eta = self.predictors[name]
            if links[name] not in SCALAR_LINKS:
                nodes[name] = make_name(self.builder.assign(prefix + name, SOFTMAX.format(eta)))
                continue
            nodes[name] = apply_inverse_link(links[name], make_name(eta))
            if on_natural_scale and nodes[name].kind != "name":
                nodes[name] = make_name(
                    self.builder.assign(prefix + name, format_expression(nodes[name], {eta: eta}))
                )
        inputs = {name: name for node in nodes.values() for name in node.names()}
        if (trials := self.observed.trials) is not None:
            inputs["trials"] = self.builder.store_column(
                str(self.response.trials or "trials"), trials.astype(np.int64)
            )
        return nodes, inputs

    def _format_counterpart(
        self, nodes: Mapping[str, Node], names: Mapping[str, str], name: str | None = None, **options: str
    ) -> str:
        """A PyMC variable called `name`, or without one an unnamed distribution."""
        call = substitute(self.family.distribution.get_expression("pymc"), nodes)
        keywords = {
            key: format_expression(simplify_expression(node), names) for key, node in call.keywords.items()
        }
        if name is None:
            return format_call(f"pm.{call.value}.dist", **keywords, **options)
        return format_call(f"pm.{call.value}", name, **keywords, **options)

    def _describe_inputs(self, nodes: Mapping[str, Node], inputs: Mapping[str, str]) -> dict[str, str | None]:
        """The arguments of `observe` that give its parameters and draw new values."""
        options: dict[str, str | None] = {"parameters": format_call("dict", **inputs)}
        if self.family.distribution.pymc is not None:
            counterpart = self._format_counterpart(nodes, {name: name for name in inputs}, size="size")
            return options | {"dist": f"lambda {', '.join(inputs)}, size: {counterpart}"}
        family, names = self.family, list(inputs)

        def sample(*values: np.ndarray, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
            known = dict(zip(names, values, strict=True))
            parameters = {name: evaluate_expression(node, known) for name, node in nodes.items()}
            return family.bind_parameters(
                **parameters, **{key: known[key] for key in known.keys() & {"trials"}}
            ).sample(size, rng)

        if not self.builder.is_standalone:
            options["random"] = identifier = self.builder.identifiers.create_identifier(
                f"sample_{self.response.name}"
            )
            self.builder.samplers[identifier] = sample
        return options | {"dtype": '"int64"' if family.support.is_discrete else None}

    def _describe_weighted(self) -> dict[str, str | None]:
        nodes, inputs = self.bind_parameters(on_natural_scale=True)
        identifier = self.builder.identifiers.create_identifier(f"{self.response.name}_logp")
        body = format_call(
            "return pm.logp", self._format_counterpart(nodes, {name: name for name in inputs}), "y"
        )
        self.builder.statements.append(f"def {format_call(identifier, 'y', *inputs)}:\n{indent_code(body)}\n")
        # A row of counts is one observation.
        signature = '"(k),()->(k)"' if self.observed.y.ndim > 1 else None
        return self._describe_inputs(nodes, inputs) | {"cases": f"[{identifier}]", "signature": signature}

    def _write_case(
        self, index: int, expression: Node, names: Mapping[str, str], parameters: list[str]
    ) -> str:
        identifier = self.builder.identifiers.create_identifier(f"{self.response.name}_case_{index}")
        self.builder.statements.append(format_function(identifier, expression, names, parameters))
        return identifier

    def _describe_ordinal(self, y: str) -> dict[str, str | None]:
        builder, predictor = self.builder, self.likelihood.predictors[0]
        thresholds = self.variables[f"{self.likelihood.prefix}threshold"]
        code = f"{thresholds.code} - {self.predictors[predictor.parameter]}[:, None]"
        if shifts := [self.predictors[name] for name in self.family.parameter_names if name.startswith("cs")]:
            code += f" - pt.stack([{', '.join(shifts)}], axis=1)"
        code = f"pt.exp({self.predictors['disc']})[:, None] * ({code})" if "disc" in self.predictors else code
        margins = builder.assign("margins", code)
        names = {f"margin_{index}": f"{margins}[..., {index}]" for index in range(thresholds.shape[0])}
        neutral = {name: ONE if name == "disc" else ZERO for name in self.family.parameter_names}
        pieces = split_log_likelihood(
            self.family, {**neutral, "eta": ZERO, "threshold": list(map(make_name, names))},
            ResponseData(np.arange(len(names) + 1)), link=predictor.link,
        )  # fmt: skip
        functions = [
            self._write_case(index, piece.expression, names, [margins]) for index, piece in enumerate(pieces)
        ]
        cases = builder.assign(f"{self.response.name}_cases", format_items("[", functions, "]"))
        log_probabilities = f"pt.stack([_case({margins}) for _case in {cases}], axis=-1)"
        return {
            "parameters": f"dict({margins}={margins})",
            "cases": cases,
            "case_index": y,
            "dist": f"lambda {margins}, size: "
            + format_call("pm.Categorical.dist", logit_p=log_probabilities, size="size"),
        }

    def _describe_cases(self) -> dict[str, str | None]:
        builder, row_count = self.builder, len(self.observed.y)
        nodes, inputs = self.bind_parameters(on_natural_scale=False)
        if isinstance(self.family, PairedFamily):
            eta = self.predictors[self.family.parent]
            partner = builder.assign("partner_eta", f"{eta}[np.arange({row_count}) ^ 1]")
            inputs[partner] = partner
            pieces = split_paired_likelihood(self.family, nodes, make_name(partner), self.observed.y)
        else:
            pieces = split_log_likelihood(self.family, nodes, self.observed, unroll=False)
        case_index, columns, cases = np.zeros(row_count, dtype=np.int64), dict[str, np.ndarray](), []
        for index, piece in enumerate(pieces):
            rows = slice(None) if piece.rows is None else piece.rows
            case_index[rows] = index
            for name in sorted(piece.data.keys() - {"y", "trials"}):
                columns.setdefault(name, np.zeros(row_count))[rows] = piece.data[name]
            parameters = [name for name in piece.expression.names() if name in inputs or name in piece.data]
            cases.append(
                self._write_case(index, piece.expression, {name: name for name in parameters}, parameters)
            )
        options = self._describe_inputs(nodes, inputs) | {"cases": format_items("[", cases, "]")}
        if len(pieces) > 1 or not pieces[0].expression.names():
            options["case_index"] = builder.store_column(f"{self.response.name} case", case_index)
        if columns:
            stored = {
                name: builder.store_column(f"{self.response.name} {name}", x) for name, x in columns.items()
            }
            options["columns"] = format_call("dict", **stored)
        return options
