"""Which effects with a known covariance are latents themselves, rather than its root times latents.

The root diagonalizes one such term's prior and information together. No basis does that for two effects on
the same levels, whose posterior is then a narrow ridge. As latents they get one exact, dense factor.
"""

import numpy as np

from bayesform.models.definition import ResolvedModel
from bayesform.terms.structure import Correlated

# The factor's cost is cubic in the levels times the effects.
MAX_DENSE_LATENTS = 600
# The inverse of the covariance must keep half of the digits.
MAX_CONDITION_NUMBER = 1e8


def find_centered_effects(model: ResolvedModel) -> set[str]:
    if not any(parameter.known_covariance for parameter in model.parameters.values()):
        return set()
    names = set()
    for likelihood, data in zip(model.likelihoods, model.design_data, strict=True):
        codes = {
            term.name: data.blocks[term.name].codes[:, 0] % len(term.grouping.labels)
            for term in likelihood.terms
            if term.is_group and term.grouping and term.name in model.parameters
        }
        for parameter in map(model.parameters.__getitem__, codes):
            if (covariance := parameter.known_covariance) is None:
                continue
            alike = {name for name, other in codes.items() if _has_same_levels(codes[parameter.name], other)}
            if isinstance(parameter.structure, Correlated):
                alike.update(parameter.structure.members)
            parameters = [model.parameters[name] for name in alike]
            dense_count = sum(each.size for each in parameters if each.known_covariance)
            has_ridge = len(alike) > 1 or parameter.size > parameter.levels
            if (
                has_ridge
                and dense_count <= MAX_DENSE_LATENTS
                and np.linalg.cond(covariance.root_array) ** 2 < MAX_CONDITION_NUMBER
            ):
                names |= {each.name for each in parameters if each.known_covariance == covariance}
    return names


def _has_same_levels(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two factors partition the rows alike."""
    pair_count = len(np.unique(first.astype(np.int64) * (int(second.max()) + 1) + second))
    return pair_count == len(np.unique(first)) == len(np.unique(second))
