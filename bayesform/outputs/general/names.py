"""Finding parameters' printed names, such as `1|team[Brighton & Hove]`, in the user's text."""

import re

import numpy as np

from bayesform.errors import SpecError, build_unknown_error, format_list
from bayesform.formula.node import normalize_name
from bayesform.models.definition import ModelDefinition
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.prior_distributions import flatten_samples
from bayesform.terms.base import Term
from bayesform.terms.factors import Categorical

MAX_LEVEL_LENGTH = 2000
# Stands for a backtick inside a name, which the expression language has no way to write.
INNER_BACKTICK = "\N{MODIFIER LETTER GRAVE ACCENT}"
WORD = re.compile(r"`[^`]*`|[\w.]+|.", re.DOTALL)


def find_parameter(model: ModelDefinition, written: str) -> str:
    """A parameter by its name, its term's spelling, or the factor that it belongs to: `g` for `1|g`."""
    spellings: dict[str, str] = {}
    for term in sorted(model.terms, key=lambda term: term.index is None or not term.factors):
        factor = _get_single_factor(term)
        others = [*factor.node.names()] if factor else [term.grouping.name] if term.grouping else []
        if term.name in model.parameters:
            is_main = (
                term in model.likelihoods[0].predictors[0].terms
                and len(model.likelihoods) == 1
                and model.is_linear
            )
            spellings |= {normalize_name(text): term.name for text in [*others * is_main, term.text]}
    spellings |= {normalize_name(name): name for name in model.parameters}
    if (
        name := written if written in model.parameters else spellings.get(normalize_name(str(written)))
    ) is None:
        raise build_unknown_error("term", written, model.parameters)
    return name


def get_level_draws(posterior: Posterior, name: str) -> dict[str, np.ndarray]:
    """Each element's draws by its level, with the level that a factor's contrasts leave out."""
    model, values = posterior.model, flatten_samples(posterior.samples[name])
    labels = [label[len(name) + 1 : -1] for label in model.parameters[name].labels]
    result = dict(zip(labels, values.T, strict=True))
    factor = next((_get_single_factor(term) for term in model.terms if term.name == name), None)
    if factor is None or len(model.parameters[name].axes) != 1 or factor.levels[factor.base] in result:
        return result
    if factor.contrast in ("helmert", "diff"):
        return result
    others = [draws for level, draws in result.items() if level in factor.levels]
    base = -np.sum(others, axis=0) if factor.contrast == "sum" else np.zeros(len(values))
    return {level: result.get(level, base) for level in factor.levels} | result


def _get_single_factor(term: Term) -> Categorical | None:
    is_lone = term.index is None and len(term.factors) == 1
    return term.factors[0] if is_lone and isinstance(term.factors[0], Categorical) else None


class ParameterLookup:
    """`quote_names` puts each name that it finds in backticks, and `get_draws` then looks it up."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior
        self.draws_by_label: dict[str, np.ndarray] = {}
        self.patterns = {
            name: re.compile(
                "`?" + r"[\s`]*".join(map(re.escape, normalize_name(name))) + r"(?:`|(?<!\w)|(?![\w.(]))"
            )
            for name in posterior.model.parameters
        }

    def quote_names(self, text: str) -> str:
        parts, at = [], 0
        while at < len(text):
            if match := self._match_name(text, at):
                label, values, end = match
                key = label.replace("`", INNER_BACKTICK)
                self.draws_by_label[key] = values
                parts.append(f"`{key}`")
            else:
                end = next(WORD.finditer(text, at)).end()
                parts.append(text[at:end])
            at = end
        return "".join(parts)

    def get_draws(self, name: str) -> np.ndarray:
        if name not in self.draws_by_label:
            raise build_unknown_error("parameter", name, self.posterior.model.parameters)
        return self.draws_by_label[name]

    def _match_name(self, text: str, at: int) -> tuple[str, np.ndarray, int] | None:
        """The longest name that starts here, with its level. Spacing matters only to break a tie."""
        ends = {
            name: result.end()
            for name, pattern in self.patterns.items()
            if (result := pattern.match(text, at))
        }
        if not ends:
            return None
        name = max(ends, key=lambda name: (ends[name], text[at : ends[name]] == name))
        if not self.posterior.model.parameters[name].axes:
            return name, self.posterior.samples[name], ends[name]
        levels, rest = get_level_draws(self.posterior, name), text[ends[name] :].lstrip()
        closes = [end for end, letter in enumerate(rest[:MAX_LEVEL_LENGTH]) if letter == "]"]
        if not rest.startswith("[") or not closes:
            raise SpecError(f"Name one level of {name}: {format_list((f'{name}[{x}]' for x in levels), 4)}.")
        normalized = {normalize_name(level): level for level in levels}
        for close in reversed(closes):
            written = rest[1:close]
            for level in (written, written.strip().strip("'\""), normalized.get(normalize_name(written))):
                if level in levels:
                    end = len(text) - len(rest) + close + 1
                    is_quoted = text[at] == "`" and text[ends[name] - 1] != "`" and text[end : end + 1] == "`"
                    return f"{name}[{level}]", levels[level], end + is_quoted
        raise build_unknown_error(f"level of {name}", rest[1 : closes[0]].strip(), levels)
