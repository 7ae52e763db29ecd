"""Integrating out a group's intercepts, level by level, by the trapezoid rule.

With a few binary rows a level, no normal approximation of the effects is good enough to sample them quickly.
The rule converges exponentially for any offset of its grid. So a node picked by its weight, on a grid with a
uniform offset, is a draw of the effect with no more error than the integral.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.expressions import Translator
from bayesform.engines.native.compiler.graph import (
    Loop,
    Vector,
    add_all,
    broadcast,
    create_buffer,
    create_constant,
    gather,
    sum_all,
)
from bayesform.engines.native.compiler.groups import (
    pick_by_weight,
    repeat_elements,
    store_chunks,
    sum_groups,
    sum_tiles,
    tile_vector,
)
from bayesform.engines.native.density.chunks import RowChunks, join_into_cells
from bayesform.engines.native.density.merging import partition_rows
from bayesform.engines.native.density.predictors import is_constant_column
from bayesform.engines.native.density.row_statistics import RowStatistics, Symbols

CHUNK_ELEMENTS = 1024


@dataclass(frozen=True, eq=False)
class Quadrature:
    """For the parameter `name`, whose prior is Normal(0, `scale_name`). `codes` is its level in each row.

    The nodes cover `half_width` prior sds on either side of zero.
    """

    name: str
    scale_name: str
    codes: np.ndarray
    node_count: int
    half_width: float

    @property
    def level_count(self) -> int:
        return int(self.codes.max()) + 1


class LevelIntegrator:
    """With `uniforms` (2 x levels), it also builds `effects`: a draw of each level given all else."""

    def __init__(self, quadrature: Quadrature, scale: Vector, uniforms: Vector | None = None) -> None:
        self.quadrature, self.scale, self.uniforms = quadrature, scale, uniforms
        self.effects: Vector

    def integrate(
        self, statistics: list[RowStatistics], data: Mapping[str, np.ndarray], symbols: Symbols
    ) -> Vector:
        """The sum over the levels of the log of their marginal likelihoods. `symbols` has one predictor."""
        codes, node_count = self.quadrature.codes, self.quadrature.node_count
        keys = [
            key for predictor in symbols.predictors.values() for term in predictor.terms for key in term.keys
        ]
        keys += [*data.values(), *(each.weights for each in statistics)]
        patterns = None if self.uniforms else partition_rows(keys, len(codes), len(codes))
        labels = patterns.labels if patterns else np.arange(len(codes))
        order, row_counts = np.lexsort((labels, codes)), np.bincount(codes)
        starts, totals, draws = row_counts.cumsum() - row_counts, [], []
        for row_count in np.unique(row_counts).tolist():
            members = np.flatnonzero(row_counts == row_count)
            repeats = np.ones(len(members))
            # Levels with the same rows have the same integral.
            columns = labels[order[starts[members] + np.arange(row_count)[:, None]]]
            if distinct := patterns and partition_rows(columns, len(members), len(members)):
                members, repeats = members[distinct.members], distinct.sum_rows(repeats)
            width = max(2, min(len(members), CHUNK_ELEMENTS // (row_count * node_count)))
            loop = Loop(-(-len(members) // width))
            slots = np.arange(loop.chunk_count * width).reshape(-1, width)
            levels, is_real = members.take(slots, mode="clip"), slots < len(members)
            # Chunks x rows of a level x levels. Padding repeats a level, with no weight.
            rows = order[starts[levels][:, None] + np.arange(row_count)[:, None]]
            nodes = self._build_nodes(levels, loop)
            by_level = self._sum_rows(statistics, data, symbols, rows, nodes)
            weights = functions.exp(by_level - nodes * nodes * 0.5)
            level_weights = create_constant(repeats.take(slots, mode="clip") * is_real, loop)
            totals.append(sum_all(level_weights * functions.log(sum_groups(weights, node_count))))
            if self.uniforms is not None:
                picked = pick_by_weight(weights, nodes, gather(self.uniforms, levels + len(row_counts), loop))
                draws.append(
                    store_chunks(picked, np.where(is_real, levels, len(row_counts)), len(row_counts) + 1)
                )
        if draws:
            self.effects = self.scale * add_all(draws)[: len(row_counts)]
        return add_all(totals)

    def _build_nodes(self, levels: np.ndarray, loop: Loop) -> Vector:
        """Levels x nodes, in prior sds."""
        count, half_width = self.quadrature.node_count, self.quadrature.half_width
        step = 2 * half_width / count
        grid = np.tile(step * (np.arange(count) + 0.5) - half_width, levels.shape[1])
        nodes = create_buffer(np.broadcast_to(grid, (loop.chunk_count, len(grid))), loop)
        if self.uniforms is None:
            return nodes
        return nodes + repeat_elements((gather(self.uniforms, levels, loop) - 0.5) * step, count)

    def _sum_rows(
        self,
        statistics: list[RowStatistics],
        data: Mapping[str, np.ndarray],
        symbols: Symbols,
        rows: np.ndarray,
        nodes: Vector,
    ) -> Vector:
        """The log-likelihood of each level at each node. `rows` is chunks x rows of a level x levels."""
        assert nodes.loop is not None
        chunks, flat_rows = RowChunks.from_loop(nodes.loop, rows.size), rows.ravel()
        count, [(name, predictor)] = self.quadrature.node_count, symbols.predictors.items()
        variables = {
            key: repeat_elements(chunks.create_column(column[flat_rows]), count)
            for key, column in data.items()
        }
        fixed_part = chunks.build_predictor(join_into_cells(predictor.take(flat_rows), rows.size))
        row_count = rows.shape[1]
        all_nodes = tile_vector(nodes, row_count)
        variables[name] = self.scale * all_nodes + (
            fixed_part if fixed_part.size == 1 else repeat_elements(fixed_part, count)
        )
        translator = Translator(symbols.scalars | variables, symbols.smoothing)
        totals = []
        for each in statistics:
            weights = each.weights[flat_rows]
            if row_count > 2 and each.get_linear_name() == name:
                # A term that is linear in the predictor is summed over the rows before the nodes enter.
                slopes = repeat_elements(create_constant(each.weights[rows].sum(axis=1), nodes.loop), count)
                intercepts = sum_tiles(chunks.create_column(weights) * fixed_part, row_count)
                totals.append(repeat_elements(intercepts, count) + self.scale * (slopes * nodes))
                continue
            factor = broadcast(each.build_factor(translator), all_nodes.size, nodes.loop)
            if is_constant_column(weights):
                totals.append(sum_tiles(factor, row_count) * float(weights[0]))
            else:
                totals.append(
                    sum_tiles(factor * repeat_elements(chunks.create_column(weights), count), row_count)
                )
        return add_all(totals)
