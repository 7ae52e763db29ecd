"""Linear predictors as PyTensor code. In a term, rows run along the last axis, after any categories."""

from bayesform.distributions.expressions import simplify_expression
from bayesform.engines.pymc.builder import DescriptionBuilder
from bayesform.engines.pymc.code import format_call, format_literal, indent_code
from bayesform.engines.pymc.expressions import format_expression
from bayesform.engines.pymc.priors import PriorWriter
from bayesform.engines.pymc.tracing import TracingNamespace
from bayesform.formula.evaluate import ARITHMETIC, MATH
from bayesform.formula.formula import CODINGS, STANDARDIZERS
from bayesform.formula.node import Node
from bayesform.models.definition import Likelihood
from bayesform.terms.base import Axis, Predictor, Term
from bayesform.terms.factors import Categorical, Factor, Grouping, Membership
from bayesform.terms.latent import LatentColumn
from bayesform.terms.timeline import Timeline


def write_predictor(
    builder: DescriptionBuilder, variables: PriorWriter, likelihood: Likelihood, predictor: Predictor
) -> str:
    """Assign the linear predictor, as rows [x categories], and return its identifier."""
    prefix = likelihood.prefix + ("" if predictor.link == "identity" else f"{predictor.link}_")
    if form := predictor.nonlinear:
        names = {p.parameter: write_predictor(builder, variables, likelihood, p) for p in form.predictors}
        names |= {name: _format_numeric(builder, node) for name, node in form.covariates}
        names |= {each.name: _write_latent_column(builder, variables, each) for each in form.latent_columns}
        code = format_expression(simplify_expression(form.expression), names)
        return builder.assign(prefix + predictor.parameter, code)
    has_categories = likelihood.get_output_axis(predictor) is not None
    parts = [_format_term(builder, variables, term, has_categories) for term in predictor.terms]
    parts += [_format_numeric(builder, node) for node in predictor.offsets]
    if not predictor.columns() or not predictor.terms:
        parts.append("pt.zeros(row_count)")
    total = parts[0] if len(parts) == 1 else "(\n" + indent_code("\n+ ".join(parts)) + "\n)"
    builder.statements.append("")
    return builder.assign(prefix + predictor.parameter, f"({total}).T" if has_categories else total)


def _write_latent_column(builder: DescriptionBuilder, variables: PriorWriter, column: LatentColumn) -> str:
    code = variables[column.name].code
    if column.error is not None:
        return code
    indices, known = column.split_values(builder.rows)
    index = builder.store_column(f"{column.name} index", indices)
    values = builder.store_column(f"{column.value} where observed", known)
    return builder.assign(f"{column.value}_imputed", f"pt.where({index} < 0, {values}, {code}[{index}])")


def _format_term(
    builder: DescriptionBuilder, variables: PriorWriter, term: Term, has_categories: bool
) -> str:
    code = term.compute_coefficients(variables, TracingNamespace()).code
    labeled = [factor for factor in term.factors if factor.labels]
    if term.index is not None:
        if term.grouping is not None:
            code = _format_group_effects(builder, code, term.grouping, term.axes[-1])
        elif isinstance(term.index, Timeline):
            code = _format_states(builder, code, term.name, term.index)
        else:
            basis = term.index.build_block(builder.rows).to_dense()
            code = f"({code} @ {builder.store_basis(term.name, basis)})"
        if labeled:
            code = f"({code} * {_format_matrix(builder, labeled)}).sum(axis=-2)"
    elif len(labeled) == 1 and (factor := _get_treatment_factor(labeled[0])):
        column = builder.store_levels(
            _get_column_name(factor), factor.levels, factor.compute_codes(builder.rows), term.axes[-1]
        )
        code = _format_selection(builder, code, column, term.axes[-1])
    elif labeled:
        code = f"({code} @ {_format_matrix(builder, labeled)})"
    else:
        code += "[:, None]" * has_categories
    columns = (_format_numeric(builder, factor.node) for factor in term.factors if not factor.labels)
    return " * ".join([code, *columns])


def _format_selection(builder: DescriptionBuilder, coefficients: str, column: str, axis: Axis) -> str:
    return f"select_by_level({coefficients}, {column}, {format_literal(builder.get_dim(axis))})"


def _format_group_effects(
    builder: DescriptionBuilder, coefficients: str, grouping: Grouping | Membership, axis: Axis
) -> str:
    """The coefficients with their last axis, which runs over the levels, exchanged for the rows."""
    block = grouping.build_block(builder.rows)
    member_count = block.codes.shape[1]
    names = [grouping.name] if member_count == 1 else list(map(str, grouping.nodes[0].positional))
    members = [
        _format_selection(
            builder, coefficients, builder.store_levels(name, grouping.labels, codes, axis), axis
        )
        for name, codes in zip(names, block.codes.T, strict=True)
    ]
    if grouping.is_pair:
        return f"({members[0]} - {members[1]})"
    if member_count == 1 and (block.weights == 1).all():
        return members[0]
    weights = (
        builder.store_column(f"weight of {name}", w) for name, w in zip(names, block.weights.T, strict=True)
    )
    return f"({' + '.join(f'{member} * {weight}' for member, weight in zip(members, weights, strict=True))})"


def _format_states(builder: DescriptionBuilder, coefficients: str, name: str, timeline: Timeline) -> str:
    """The coefficients at each row's states, which the data hold as indices."""
    block, members = timeline.build_block(builder.rows), []
    for codes, weights in zip(block.codes.T, block.weights.T, strict=True):
        member = f"{coefficients}[..., {builder.store_column(f'state of {name}', codes)}.astype(int)]"
        if (weights != 1).any():
            member += f" * {builder.store_column(f'weight of {name}', weights)}"
        members.append(member)
    return f"({' + '.join(members)})"


def _get_treatment_factor(factor: Factor) -> Categorical | None:
    """The factor, if its columns are indicators of levels, which a script can read from the text column."""
    return factor if isinstance(factor, Categorical) and factor.contrast == "treatment" else None


def _format_matrix(builder: DescriptionBuilder, factors: list[Factor]) -> str:
    """Columns x rows for a product of factors."""
    matrices = []
    for factor in factors:
        if treatment := _get_treatment_factor(factor):
            column = builder.store_levels(
                _get_column_name(treatment), treatment.levels, treatment.compute_codes(builder.rows)
            )
            matrices.append(format_call("build_indicators", column, format_literal(factor.labels)))
        else:
            matrices.append(
                builder.store_basis(str(factor.node), factor.build_block(builder.rows).to_dense())
            )
    return matrices[0] if len(matrices) == 1 else format_call("multiply_columns", *matrices)


def _get_column_name(factor: Categorical) -> str:
    return str(factor.node.args[0] if factor.node.calls(*CODINGS) and factor.node.positional else factor.node)


def _format_numeric(builder: DescriptionBuilder, node: Node) -> str:
    """NumPy code for one number in each row. What NumPy cannot express is computed into the data."""
    parts = node.positional if node.value not in builder.model.functions or node.kind != "call" else ()
    if node.kind == "number":
        return format_literal(float(node.value))
    if node.kind == "sum" or (node.kind in ("binary", "unary") and node.value in ARITHMETIC):
        if node.kind == "sum":
            signs = ["", *("-" if sign == "-" else "+" for sign in node.value[1:])]
        else:
            signs = ["", node.value][-len(parts) :]
        signed = (
            f"{sign} {_format_numeric(builder, part)}".strip()
            for sign, part in zip(signs, parts, strict=True)
        )
        return f"({' '.join(signed)})"
    if parts and node.calls(*MATH):
        return format_call(
            f"np.{node.value.removeprefix('np.')}", *(_format_numeric(builder, part) for part in parts)
        )
    if parts and node.calls("I"):
        return _format_numeric(builder, parts[0])
    if parts and node.calls(*STANDARDIZERS):
        center, scale = builder.model.transform_state[str(node)]
        centered = f"({_format_numeric(builder, parts[0])} - {float(center)!r})"
        return centered if scale == 1 else f"({centered} / {float(scale)!r})"
    return builder.store_column(str(node), builder.rows.evaluate_unchecked(node).reshape(len(builder.rows)))
