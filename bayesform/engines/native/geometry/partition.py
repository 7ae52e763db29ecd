"""Which latents are factorized together, chosen from the design's structure and a cost estimate.

Nested groups form one *component*, whose sparse Cholesky factor is exact and has little fill. Crossed groups
would fill it, so unless they meet sparsely they form separate components, which are coupled only through the
dense *border*: the fixed effects and the runs that are small enough to join them. Positions count from the
first latent.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from bayesform.engines.native.compiler.sparsity import SparsePattern, analyze_pattern
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.density.priors import PriorPrecision
from bayesform.engines.native.geometry.coloring import color_levels, color_parents
from bayesform.engines.native.geometry.run_groups import Group, count_latents, group_runs, list_level_pairs
from bayesform.models.definition import ResolvedModel
from bayesform.terms.base import Term

MAX_BORDER_RUN = 150
MAX_SHARED_PARENT = 64
# A group is nearly nested in another if its levels meet this many of the other's on average.
MAX_PARENTS_PER_LEVEL = 2.5
MAX_PROBED_PARENT = 200
MIN_JOINED_LEVELS, MAX_CROSSINGS_PER_LEVEL, MAX_ENTRIES_PER_LATENT = 25, 8, 40
COLOR_COUNT = 24
MAX_OPERATIONS_PER_LATENT = 400
# A diagonal factor is a poor substitute for a sparse prior's, so that one may cost this many more.
MAX_PRIOR_OPERATIONS = 40_000_000
# Where rows couple the paths of sparse priors, longer trajectories cost less than a larger factor.
MAX_COUPLED_OPERATIONS_PER_LATENT = 60
# The border may cost this fraction of a gradient of the data, which counts as at least MIN_BUDGET.
BUDGET_FRACTION, MIN_BUDGET = 0.5, 1500.0


@dataclass(eq=False)
class Component:
    """`positions` are in the factor's order. `pattern` is None if the factor is diagonal.

    The information is measured at (`rows`, `columns`), as indices into `positions`; `columns` are probed, and
    `entries` are the factor's. It is diagonal in a basis of its own if `is_rotated`, and bounded by its
    absolute row sums if `is_lumped`.
    """

    positions: np.ndarray
    precisions: list[PriorPrecision]
    pattern: SparsePattern | None = None
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    entries: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    is_rotated: bool = False
    is_lumped: bool = False


def estimate_border_cost(border_size: int, level_count: int, component_count: int) -> float:
    """Rough nanoseconds for each gradient."""
    factorizations = component_count + (component_count != 1)
    return (
        factorizations * (0.2 * border_size + 12) * border_size**2
        + (0.3 * border_size + 1) * border_size * level_count
    )


def estimate_collapse_saving(level_count: int) -> float:
    """Rough nanoseconds a draw that an exact factor saves, since Gaussian latents then integrate out."""
    return 20_000.0 + 100.0 * level_count


class LatentPartition:
    """`probes` gives each latent of a run the number of the finite difference that moves it.

    Latents that share no data row move together, so a nested design takes one difference for each effect.
    """

    def __init__(self, density: PosteriorDensity, precisions: list[PriorPrecision]) -> None:
        layout = density.layout
        self.probes, self.probe_count = np.full(layout.latent_count, -1), 0
        # With one component a Gaussian model's latents integrate out, which is worth a larger border.
        self.budget = (
            max(density.program.cost, MIN_BUDGET) * BUDGET_FRACTION * (8 if density.is_quadratic else 1)
        )
        # An exact factor lets a Gaussian model's latents integrate out.
        self._coupled_operations = (
            MAX_OPERATIONS_PER_LATENT if density.is_quadratic else MAX_COUPLED_OPERATIONS_PER_LATENT
        )
        self._links: dict[tuple[Group, Group], np.ndarray] = {}
        border: list[Group] = []
        families: list[list[Group]] = []
        overlapping = _find_overlapping_curves(layout.model)
        for group in sorted(group_runs(layout, precisions), key=lambda g: -g.level_count):
            children = [family for family in families if all(self._link(child, group) for child in family)]
            children = [f for f in children if self._is_constant_along_paths(f[0], group)] or children
            is_dense = group.codes is None and not group.is_rotatable and group.size <= MAX_BORDER_RUN
            is_dense |= group.runs[0].parameter.name in overlapping
            is_dense |= group.size <= MAX_BORDER_RUN and _crosses_integrated_levels(group, density)
            if (is_dense and group.precisions) or (len(children) > 1 and group.size <= MAX_SHARED_PARENT):
                border.append(group)
            elif children:
                children[0].append(group)
            else:
                families.append([group])
        self._extend_border(border, families, density)
        while self._join_crossed(families):
            self._extend_border(border, families, density)
        self.border_positions = np.concatenate([np.zeros(0, int), *(group.all_positions for group in border)])
        self.border_precisions = [precision for group in border for precision in group.precisions]
        self._assign_probes(self.border_positions, np.arange(len(self.border_positions)))
        self.components = [self._build_component(family) for family in families]
        self.omits_couplings = len(families) > 1 or any(component.is_lumped for component in self.components)

    def _extend_border(
        self, border: list[Group], families: list[list[Group]], density: PosteriorDensity
    ) -> None:
        """Sort `families` by size, and move the smallest to `border` while the budget allows."""
        families.sort(key=lambda family: -count_latents(family))
        while len(families) > 1 and all(group.precisions for group in families[-1]):
            size = min(density.layout.dense_count, 8) + count_latents(border + families[-1])
            level_count = sum(map(count_latents, families[:-1]))
            can_collapse = density.is_quadratic and len(families) == 2
            budget = self.budget + can_collapse * estimate_collapse_saving(level_count)
            if estimate_border_cost(size, level_count, len(families) - 1) > budget:
                break
            border += families.pop()

    def _join_crossed(self, families: list[list[Group]]) -> bool:
        """Merge two of `families` that are so sparsely crossed that their factor has little fill, if any are.

        Such groups, as pupils and their teachers, form clusters whose shifts separate factors would miss.
        """
        for first, second in combinations(families, 2):
            groups = sorted(first + second, key=lambda group: -group.level_count)
            # A few levels meet all the others, and their shifts are the border's.
            if second[0].level_count >= MIN_JOINED_LEVELS and self._link_sparsely(groups):
                first[:] = groups
                families.remove(second)
                return True
        return False

    def _link_sparsely(self, groups: list[Group]) -> bool:
        """Whether a factor of all `groups` has little fill. If so, their meeting levels are stored."""
        row_counts = {None if group.codes is None else len(group.codes) for group in groups}
        if None in row_counts or len(row_counts) > 1 or any(group.has_coupled_levels for group in groups):
            return False
        links = {}
        for child, parent in combinations(groups, 2):
            links[child, parent] = list_level_pairs(child, parent)
            if links[child, parent].shape[1] > MAX_CROSSINGS_PER_LEVEL * groups[0].level_count:
                return False
        edges = np.hstack(
            [np.stack([c.positions[0, link[0]], p.positions[0, link[1]]]) for (c, p), link in links.items()]
        )
        effect_count = max(len(group.runs) for group in groups)
        pattern = self._analyze_family(groups, edges, MAX_OPERATIONS_PER_LATENT / effect_count**3)
        max_entries = MAX_ENTRIES_PER_LATENT * count_latents(groups) / effect_count**2
        if pattern is None or len(pattern.rows) > max_entries:
            return False
        self._links |= links
        return True

    def _is_constant_along_paths(self, child: Group, parent: Group) -> bool:
        """Whether `child` has a sparse prior that couples only levels with the same parent."""
        if not child.has_sparse_prior or len(child.unobserved_positions):
            return False
        parents = np.full(len(self.probes), -1)
        parents[child.positions] = self._links[child, parent][1, : child.level_count]
        return all((parents[p.rows] == parents[p.columns]).all() for p in child.precisions)

    def _assign_probes(self, positions: np.ndarray, colors: np.ndarray) -> None:
        self.probes[positions] = self.probe_count + colors
        self.probe_count += int(colors.max(initial=-1)) + 1

    def _link(self, child: Group, parent: Group) -> bool:
        """Whether `child` is nested in `parent`, or nearly.

        If so, the pairs of levels that meet are stored.
        """
        if child.codes is None or parent.codes is None or len(child.codes) != len(parent.codes):
            return False
        parents, exceptions = _find_parents(child.codes, child.level_count, parent.codes)
        if len(exceptions) and parent.level_count > MAX_PROBED_PARENT:
            return False
        others = np.unique(child.codes[exceptions] * parent.level_count + parent.codes[exceptions])
        if len(others) > (MAX_PARENTS_PER_LEVEL - 1) * child.level_count:
            return False
        link = np.hstack([[np.arange(len(parents)), parents], np.divmod(others, parent.level_count)])
        if child.has_sparse_prior and parent.has_sparse_prior:
            information_edges = np.stack([child.positions[0, link[0]], parent.positions[0, link[1]]])
            if self._analyze_family([child, parent], information_edges, self._coupled_operations) is None:
                return False
        self._links[child, parent] = link
        return True

    def _index_latents(self, family: list[Group]) -> np.ndarray:
        """By position, each latent's index in `family`."""
        positions = np.concatenate([group.all_positions for group in family])
        local = np.zeros(len(self.probes), dtype=int)
        local[positions] = np.arange(len(positions))
        return local

    def _analyze_family(
        self, family: list[Group], information_edges: np.ndarray, operations_per_latent: float
    ) -> SparsePattern | None:
        """The factor with `information_edges` (2 x edges, as positions) and the priors' edges."""
        precisions = (precision for group in family for precision in group.precisions)
        prior_edges = (np.stack([p.rows, p.columns])[:, p.rows != p.columns] for p in precisions)
        first, second = self._index_latents(family)[np.hstack([information_edges, *prior_edges])]
        if not len(first):
            return None
        levels = np.concatenate(
            [np.append(np.tile(g.positions[0], len(g.positions)), g.unobserved_positions) for g in family]
        )
        max_operations = operations_per_latent * (len(levels) + 1000)
        return analyze_pattern(len(levels), first, second, levels, max_operations)

    def _build_component(self, family: list[Group]) -> Component:
        positions = np.concatenate([group.all_positions for group in family])
        precisions = [precision for group in family for precision in group.precisions]
        if family[0].is_rotatable or family[0].is_shrunk:
            self._assign_probes(positions, np.arange(len(positions)))
            return Component(positions, precisions, is_rotated=not family[0].is_shrunk)
        is_lumped = family[0].codes is None and family[0].member_codes is None
        pairs = [np.zeros((2, 0), dtype=int)]
        for number, group in enumerate(family):
            links = [(child, self._links[child, group]) for child in family[:number]]
            group_positions = group.positions
            if group.member_codes is not None:
                colors, neighbors = color_levels(group.member_codes, group.level_count)
                self._assign_probes(group_positions[0], colors)
                pairs.append(group_positions[0][neighbors])
                continue
            self.probes[group.unobserved_positions] = self.probe_count
            colors = (
                np.arange(group.level_count) % COLOR_COUNT
                if is_lumped
                else color_parents(group.level_count, links)
            )
            for effect, row in enumerate(group_positions):
                self._assign_probes(row, colors)
                pairs += [np.stack([earlier, row]) for earlier in group_positions[:effect] if not is_lumped]
                pairs += [
                    np.stack([each[link[0]], row[link[1]]])
                    for child, link in links
                    for each in child.positions
                ]
        edges, has_sparse_prior = np.hstack(pairs), any(group.has_coupled_levels for group in family)
        prior_operations = MAX_OPERATIONS_PER_LATENT + MAX_PRIOR_OPERATIONS / (len(positions) + 1000)
        if family[0].member_codes is not None:
            pattern = self._analyze_family(family, edges, self._coupled_operations)
        else:
            operations = prior_operations if has_sparse_prior else MAX_OPERATIONS_PER_LATENT
            pattern = self._analyze_family(family, edges, operations)
        if pattern is None and has_sparse_prior and edges.size:
            edges, is_lumped = edges[:, :0], True
            pattern = self._analyze_family(family, edges, prior_operations)
        if pattern is None:
            has_edges = edges.size > 0 or any((p.rows != p.columns).any() for p in precisions)
            return Component(positions, precisions, is_lumped=is_lumped or has_edges)
        information_edges = self._index_latents(family)[edges]
        rows, columns = np.argsort(pattern.order)[information_edges]
        return Component(
            positions[pattern.order],
            precisions,
            pattern,
            rows,
            columns,
            pattern.find_entries(*information_edges),
            is_lumped=is_lumped,
        )


def _find_parents(
    codes: np.ndarray, level_count: int, parent_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One parent for each level, and the rows that have another."""
    parents = np.zeros(level_count, dtype=np.int64)
    parents[codes] = parent_codes
    return parents, np.flatnonzero(parents[codes] != parent_codes)


def _crosses_integrated_levels(group: Group, density: PosteriorDensity) -> bool:
    """Whether a level that quadrature integrates out meets several of `group`'s, and so couples them."""
    if density.quadrature is None or group.codes is None:
        return False
    return len(_find_parents(density.quadrature.codes, density.quadrature.level_count, group.codes)[1]) > 0


def _find_overlapping_curves(model: ResolvedModel) -> set[str]:
    """The coefficients of curves on the same inputs, as in `s(x) + s(x, by=g)`, that fit in the border."""
    by_inputs: dict[object, list[Term]] = defaultdict(list)
    for term in sorted(model.terms, key=lambda term: term.width):
        if term.is_curve and term.index:
            by_inputs[term.index.nodes].append(term)
    return {
        term.coefficient_name
        for terms in by_inputs.values()
        for term, total in zip(terms, np.cumsum([term.width for term in terms]), strict=True)
        if len(terms) > 1 and total <= MAX_BORDER_RUN
    }
