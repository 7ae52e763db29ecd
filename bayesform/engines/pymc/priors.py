"""Parameters as PyMC variables, each written after those that its prior mentions.

The free variables are the reported parameters. Non-centering is a transform, so it changes only the sampler.
"""

import numpy as np

from bayesform.distributions.prior import DISTRIBUTIONS
from bayesform.engines.pymc.builder import DescriptionBuilder
from bayesform.engines.pymc.code import (
    format_array,
    format_call,
    format_comment,
    format_items,
    format_literal,
)
from bayesform.engines.pymc.information import estimate_information
from bayesform.engines.pymc.processes import format_areal_member, format_markov_process
from bayesform.engines.pymc.tracing import TracedArray, TracingNamespace
from bayesform.models.definition import Parameter
from bayesform.models.idata import escape_netcdf_name
from bayesform.models.mixtures import find_lower_neighbor
from bayesform.terms.parameter_builder import DEFAULT, Role
from bayesform.terms.spatial import ArealPrecision
from bayesform.terms.structure import (
    Correlated,
    Independent,
    KnownCovariance,
    Spectral,
    Stationary,
    ZeroSum,
)
from bayesform.terms.temporal import MarkovPrecision

# PyMC's initial point moves each value by up to 1, which suits scales in this range.
ORDINARY_SCALES = (0.2, 50.0)


class PriorWriter(dict[str, TracedArray]):
    """Each parameter's variable by name. The first look-up writes its prior."""

    def __init__(self, builder: DescriptionBuilder) -> None:
        self.builder, self.model = builder, builder.model

    def __missing__(self, name: str) -> TracedArray:
        parameter = self.model.parameters[name]
        if parameter.role == Role.CORRELATION:
            self._write_correlated(parameter)
        elif isinstance(parameter.structure, Correlated):
            self._write_correlated(self.model.parameters[parameter.structure.correlation])
        else:
            self._assign(parameter, self._format_parameter(parameter))
        return self[name]

    def _assign(self, parameter: Parameter, code: str) -> None:
        self[parameter.name] = TracedArray(self.builder.assign(parameter.name, code), parameter.shape)

    def _format_parameter(self, parameter: Parameter) -> str:
        name, dims = _format_name(parameter.name), self.builder.format_dims(parameter.axes)
        elements = _get_elements(parameter)
        match parameter.structure:
            case Spectral() as structure:
                traced = structure.compute_scales(self, TracingNamespace())
                # The floor keeps the highest frequencies from underflowing to a scale of zero.
                scales = self.builder.assign(f"{parameter.name}_sd", f"{traced.code} + 1e-100")
                transform = format_call(
                    "NonCentered", information=self._format_information(parameter, elements)
                )
                return format_call("pm.Normal", name, "0", scales, dims=dims, default_transform=transform)
            case KnownCovariance() as covariance:
                sigma = self._format_argument(parameter, elements[..., :1], 1)
                lower = self._write_cholesky(parameter.name, covariance)
                chol = f"pt.as_tensor({sigma})[..., None] * {lower}"
                mu = f"np.zeros({parameter.levels})"
                return format_call("pm.MvNormal", name, mu=mu, chol=chol, dims=dims, transform="Whitened()")
            case MarkovPrecision() as process:
                return format_markov_process(self.builder, self, process)
            case ArealPrecision() as areal:
                return format_areal_member(self.builder, self, areal, parameter)
            case Stationary():
                return format_call("declare_stationary_coefficients", name, str(parameter.size), dims=dims)
            case ZeroSum():
                sigma = self._format_argument(parameter, elements[..., :1], 1)
                transform = "NonCentered(is_located=False, scale_index=-2)"
                return format_call("pm.ZeroSumNormal", name, sigma=sigma, dims=dims, transform=transform)
            case Independent() if parameter.role == Role.SIMPLEX and not parameter.is_fixed:
                concentrations = format_literal([prior.args[0] for prior in parameter.priors])
                return format_call("pm.Dirichlet", name, a=f"np.array({concentrations})", dims=dims)
            case Independent():
                return self._format_independent(parameter, name, dims)
        raise TypeError(f"The prior structure {type(parameter.structure).__name__} has no PyMC form.")

    def _write_cholesky(self, name: str, covariance: KnownCovariance) -> str:
        factor = np.linalg.cholesky(covariance.root_array @ covariance.root_array.T)
        return self.builder.assign(f"{name}_cholesky", f"np.array({format_literal(factor)})")

    def _format_independent(self, parameter: Parameter, name: str, dims: str | None) -> str:
        """One variable if the elements share a distribution; else one for each, assembled."""
        prior_names = np.array([prior.name for prior in parameter.priors])
        if (prior_names == prior_names[0]).all() and not parameter.is_fixed:
            return self._format_variable(name, parameter, _get_elements(parameter), dims=dims)
        values = np.array([prior.numbers[0] if prior.is_fixed else 0.0 for prior in parameter.priors])
        if parameter.is_fixed:
            return format_call(
                "pt.constant", format_literal(values.reshape(parameter.shape)), dtype='"float64"'
            )
        code = format_call("pt.constant", format_literal(values), dtype='"float64"')
        for prior_name in dict.fromkeys(prior_names[parameter.is_free]):
            elements, label = np.flatnonzero(prior_names == prior_name), f"{parameter.name}_{prior_name}"
            part_name = self.builder.create_variable_name(label)
            part = self._format_variable(part_name, parameter, elements, shape=str(len(elements)))
            code += f"[{format_literal(elements)}].set({self.builder.assign(label, part)})"
        code += f".reshape({parameter.shape})" * (len(parameter.shape) > 1)
        return format_call("pm.Deterministic", name, code, dims=dims)

    def _format_variable(
        self, name: str, parameter: Parameter, elements: np.ndarray, **layout: str | None
    ) -> str:
        distribution = DISTRIBUTIONS[parameter.priors[elements.flat[0]].name]
        arguments = {
            key: self._format_argument(parameter, elements, index)
            for index, key in enumerate(distribution.arguments)
        }
        if shift := self._format_shift(parameter, elements):
            arguments[str(distribution.location)] += shift
            self.builder.statements.append(
                format_comment(f"The prior of {parameter.name} holds at typical values.")
            )
        finite = {key: code for key, code in arguments.items() if code not in ("np.inf", "-np.inf")}
        if neighbor := find_lower_neighbor(self.model, parameter.name):
            return self._format_ordered(name, format_call(f"pm.{distribution.name}.dist", **finite), neighbor)
        transform = self._choose_transform(parameter, elements, is_shifted=bool(shift))
        return format_call(f"pm.{distribution.name}", name, **finite, **layout, default_transform=transform)

    def _format_ordered(self, name: str, prior: str, neighbor: str) -> str:
        """The prior restricted to values above `neighbor`. The potential undoes Truncated's normalization."""
        lower, prior = self[neighbor].code, self.builder.assign(f"above_{neighbor}", prior)
        label = self.builder.create_variable_name(f"above_{neighbor}")
        self.builder.statements.append(format_call("pm.Potential", label, f"pm.logccdf({prior}, {lower})"))
        return format_call("pm.Truncated", name, prior, lower=lower)

    def _choose_transform(
        self, parameter: Parameter, elements: np.ndarray, *, is_shifted: bool
    ) -> str | None:
        priors = [parameter.priors[element] for element in elements.flat]
        distribution = DISTRIBUTIONS[priors[0].name]
        steps = np.array(parameter.initial_scale)[elements]
        if parameter.role == Role.THRESHOLD and any(
            likelihood.family.has_ordered_thresholds and parameter.name == f"{likelihood.prefix}threshold"
            for likelihood in self.model.likelihoods
        ):
            return "Increasing()" if distribution.scale else "Increasing(is_located=False)"
        if distribution.scale is None:
            if not distribution.is_proper and distribution.support[0] < 0 and not self.builder.is_standalone:
                return format_call("NonCentered", format_array(steps), is_located="False")
            return "LogFromMean()" if is_shifted and distribution.support[0] == 0 else None
        scales = [prior.arguments[distribution.scale] for prior in priors]
        if not all(isinstance(scale, float) for scale in scales):
            information = (
                self._format_information(parameter, elements) if parameter.role == Role.EFFECT else None
            )
            return format_call("NonCentered", information=information)
        if not self.builder.is_standalone:
            # A wide prior would otherwise throw the initial point far out.
            return format_call(
                "NonCentered", format_array(np.minimum(np.reshape(scales, steps.shape), steps))
            )
        has_extreme_default = any(
            parameter.sources[element] == DEFAULT and not ORDINARY_SCALES[0] < scale < ORDINARY_SCALES[1]
            for element, scale in zip(elements.flat, np.array(scales), strict=True)
        )
        return "NonCentered()" if is_shifted or parameter.hyperparameters or has_extreme_default else None

    def _format_information(self, parameter: Parameter, elements: np.ndarray) -> str | None:
        if self.builder.is_standalone:
            return None
        return format_array(estimate_information(self.model, parameter).ravel()[elements])

    def _format_argument(self, parameter: Parameter, elements: np.ndarray, index: int) -> str:
        """Numbers, or a hyperparameter, which has the parameter's shape less the last axis."""
        values = [parameter.priors[element].args[index] for element in elements.flat]
        numbers = np.reshape([value if isinstance(value, float) else 0.0 for value in values], elements.shape)
        is_hyper = np.reshape([isinstance(value, str) for value in values], elements.shape)
        if not is_hyper.any():
            return format_array(numbers)
        hyper = self[str(values[is_hyper.argmax()])].code
        if len(parameter.axes) > 1 and elements.shape[:-1] == parameter.shape[:-1]:
            hyper += "[..., None]"
        elif len(parameter.axes) > 1:
            hyper += f".ravel()[{format_literal(elements // parameter.levels)}]"
        return (
            hyper
            if is_hyper.all()
            else format_call("pt.where", format_array(is_hyper), hyper, format_array(numbers))
        )

    def _format_shift(self, parameter: Parameter, elements: np.ndarray) -> str:
        code = ""
        for name, rows in parameter.prior_centering.items():
            if not (matrix := np.array(rows)[elements]).any():
                continue
            other = self[name]
            if other.ndim:
                code += f"\n- np.array({format_literal(matrix)}) @ {other.code}" + ".ravel()" * (
                    other.ndim > 1
                )
            else:
                code += f"\n- {other.code} * {format_array(matrix[..., 0])}"
        return code

    def _write_correlated(self, correlation: Parameter) -> None:
        builder = self.builder
        members = [self.model.parameters[name] for name in self.model.correlations[correlation.name]]
        arguments = (
            _format_name(correlation.name),
            format_literal(correlation.priors[0].numbers[0]),
            str(sum(member.size // member.levels for member in members)),
        )
        self._assign(
            correlation,
            format_call("CorrelatedEffects", *arguments, dims=builder.format_dims(correlation.axes)),
        )
        covariance = members[0].known_covariance
        lower = self._write_cholesky(members[0].name, covariance) if covariance else None
        for member in members:
            has_rows, effects = len(member.axes) > 1, []
            for index, elements in enumerate(_get_elements(member).reshape(-1, member.levels)):
                effect = format_call(
                    f"{self[correlation.name].code}.add_effect",
                    builder.create_variable_name(f"{member.name}_{index}")
                    if has_rows
                    else _format_name(member.name),
                    mu=self._format_argument(member, np.array(elements[0]), 0),
                    sigma=self._format_argument(member, np.array(elements[0]), 1),
                    dims=builder.format_dims(member.axes[-1:]),
                    information=None if lower else self._format_information(member, elements),
                    chol=lower,
                )
                effects.append(effect)
            if has_rows:
                stacked = format_items("pt.stack([", effects, "])") + f".reshape({member.shape})" * (
                    len(member.axes) > 2
                )
                effects = [
                    format_call(
                        "pm.Deterministic",
                        _format_name(member.name),
                        stacked,
                        dims=builder.format_dims(member.axes),
                    )
                ]
            self._assign(member, effects[0])


def _format_name(name: str) -> str:
    return format_literal(escape_netcdf_name(name))


def _get_elements(parameter: Parameter) -> np.ndarray:
    """The flat indices, in the parameter's shape."""
    return np.arange(parameter.size).reshape(parameter.shape)
