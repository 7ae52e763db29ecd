"""The runs of latents that share their levels or their prior."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesform.engines.native.density.layout import Layout, Run
from bayesform.engines.native.density.priors import PriorPrecision
from bayesform.terms.shrinkage import Shrinkage
from bayesform.terms.structure import SparsePrecision

MAX_ROTATED_LEVELS = 256


@dataclass(eq=False)
class Group:
    """Runs over the same levels. `codes` is each data row's level, or None if a row touches several.

    Those are then `member_codes` (rows x members) if the prior is sparse. `unobserved_positions` are latents
    that share the runs' prior, and that no row reads.
    """

    runs: list[Run]
    codes: np.ndarray | None
    precisions: list[PriorPrecision]
    member_codes: np.ndarray | None = None
    unobserved_positions: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))

    @property
    def all_positions(self) -> np.ndarray:
        return np.append(self.positions, self.unobserved_positions)

    @property
    def has_sparse_prior(self) -> bool:
        return any(isinstance(run.parameter.structure, SparsePrecision) for run in self.runs)

    @property
    def has_coupled_levels(self) -> bool:
        """Whether its prior has entries between levels."""
        is_centered = self.codes is not None and any(run.parameter.known_covariance for run in self.runs)
        return is_centered or self.has_sparse_prior

    @property
    def positions(self) -> np.ndarray:
        """Effects x levels. The coefficients under a shrinkage prior count as the levels of one effect."""
        rows = [run.positions for run in self.runs]
        return np.concatenate(rows)[None] if self.is_shrunk else np.stack(rows)

    @property
    def is_shrunk(self) -> bool:
        return isinstance(self.runs[0].parameter.structure, Shrinkage)

    @property
    def level_count(self) -> int:
        return self.positions.shape[1]

    @property
    def size(self) -> int:
        return len(self.all_positions)

    @property
    def is_rotatable(self) -> bool:
        """Whether its prior is the same in any orthonormal basis, and so in that of its information."""
        if self.codes is not None or len(self.precisions) != 1 or self.size > MAX_ROTATED_LEVELS:
            return False
        [precision] = self.precisions
        return precision.is_normal and precision.entries.size == 1 and precision.mean.is_constant


def list_level_pairs(child: Group, parent: Group) -> np.ndarray:
    """2 x pairs: the levels that share a row."""
    assert child.codes is not None and parent.codes is not None
    return np.array(np.divmod(pd.unique(child.codes * parent.level_count + parent.codes), parent.level_count))


def count_latents(groups: list[Group]) -> int:
    return sum(group.size for group in groups)


def _find_level_codes(layout: Layout, run: Run) -> np.ndarray | None:
    """Rows x slots, or None if each row depends on every latent of `run`."""
    name, level_count = run.parameter.name, run.parameter.levels
    block = next((data.blocks[name] for data in layout.model.design_data if name in data.blocks), None)
    if block is None or len(run.elements) < level_count or (block.is_dense and level_count > 1):
        return None
    is_rotated = run.parameter.known_covariance and name not in layout.centered_names
    return None if is_rotated else block.codes % level_count


def _build_group(layout: Layout, runs: list[Run], precisions: list[PriorPrecision]) -> Group:
    group, codes = Group(runs, None, precisions), _find_level_codes(layout, runs[0])
    if group.is_shrunk:
        return group
    if group.has_sparse_prior:
        group.runs = runs[:1]
        group.unobserved_positions = np.concatenate([run.positions for run in runs])[group.level_count :]
    if codes is not None and (codes == codes[:, :1]).all():
        group.codes = codes[:, 0].astype(np.int64)
    elif group.has_sparse_prior:
        group.member_codes = codes
    return group


def group_runs(layout: Layout, precisions: list[PriorPrecision]) -> list[Group]:
    units = [_build_group(layout, precision.runs, [precision]) for precision in precisions]
    units += [_build_group(layout, [run], []) for run in layout.runs if not run.is_pooled]
    groups: list[Group] = []
    for unit in units:
        for group in groups if unit.codes is not None else ():
            is_alike = group.level_count == unit.level_count and bool(group.precisions) == bool(
                unit.precisions
            )
            if is_alike and group.codes is not None and np.array_equal(group.codes, unit.codes):  # type: ignore[arg-type]
                group.runs, group.precisions = group.runs + unit.runs, group.precisions + unit.precisions
                group.unobserved_positions = np.append(group.unobserved_positions, unit.unobserved_positions)
                break
        else:
            groups.append(unit)
    return groups
