"""Bases for cyclic curves and for surfaces. Each column has a mean square of about 1 on the training rows.

`from_data` also returns the penalties, columns x scales: a coefficient's prior precision is the sum of its
penalties over the squared scales. A column without penalties is linear.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Literal, TypedDict

import numpy as np

from bayesform.errors import FormulaError
from bayesform.formula.node import Node
from bayesform.terms.block import Block
from bayesform.terms.spline import Smooth, choose_knots

type Matrix = tuple[tuple[float, ...], ...]

MIN_RELATIVE_VARIANCE = 1e-12


def convert_to_tuples(matrix: np.ndarray | list[list[float]]) -> Matrix:
    return tuple(map(tuple, np.asarray(matrix).tolist()))


class FourierJson(TypedDict):
    kind: Literal["fourier"]
    period: float
    harmonic_count: int


class TensorProductJson(TypedDict):
    kind: Literal["tensor_product"]
    knots: list[list[float]]
    projections: list[list[list[float]]]
    moments: list[list[float]]


class ThinPlateJson(TypedDict):
    kind: Literal["thin_plate"]
    origin: list[float]
    unit: float
    knots: list[list[float]]
    projection: list[list[float]]


@dataclass(frozen=True)
class FourierBasis:
    """The eigenfunctions of a periodic cubic spline's penalty."""

    period: float
    harmonic_count: int

    @classmethod
    def from_period(cls, period: float, size: int) -> tuple[FourierBasis, np.ndarray]:
        penalties = np.tile(np.arange(1.0, size // 2 + 1) ** 4, 2)
        return cls(period, size // 2), penalties[:, None] * (1 / penalties).sum()

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * (x / self.period % 1) * np.arange(1, self.harmonic_count + 1)
        return np.sqrt(2) * np.hstack([np.sin(angles), np.cos(angles)])

    def to_json(self) -> FourierJson:
        return {"kind": "fourier", "period": self.period, "harmonic_count": self.harmonic_count}


@dataclass(frozen=True)
class TensorProductBasis:
    """Products of each input's constant, line and spline columns. `moments` are the inputs' means and sds."""

    margins: tuple[Smooth, ...]
    moments: Matrix

    @classmethod
    def from_data(
        cls, nodes: tuple[Node, ...], x: np.ndarray, sizes: list[int]
    ) -> tuple[TensorProductBasis, np.ndarray]:
        margins, penalties = [], []
        for node, column, size in zip(nodes, x.T, sizes, strict=True):
            distinct_values = np.unique(column)
            smooth = Smooth.from_data(
                node, column, choose_knots(distinct_values, min(size, len(distinct_values)))
            )
            variances = np.maximum(smooth.evaluate(column).var(axis=0), MIN_RELATIVE_VARIANCE)
            margins.append(
                replace(smooth, projection=convert_to_tuples(smooth.projection / np.sqrt(variances)))
            )
            penalties.append([0.0, 0.0, *(1 / variances)])
        moments = convert_to_tuples(np.column_stack([x.mean(axis=0), x.std(axis=0)]))
        return cls(tuple(margins), moments), np.array(list(product(*penalties)))[1:]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        blocks = (
            Block.from_dense(
                np.column_stack([np.ones(len(x)), (column - mean) / sd, margin.evaluate(column)])
            )
            for margin, (mean, sd), column in zip(self.margins, self.moments, x.T, strict=True)
        )
        return reduce(Block.cross, blocks).weights[:, 1:]

    def to_json(self) -> TensorProductJson:
        return {
            "kind": "tensor_product",
            "knots": [list(margin.knots) for margin in self.margins],
            "projections": [list(map(list, margin.projection)) for margin in self.margins],
            "moments": list(map(list, self.moments)),
        }


@dataclass(frozen=True)
class ThinPlateBasis:
    """An isotropic spline in two inputs. `knots` are in the coordinates (x - `origin`) / `unit`."""

    origin: tuple[float, ...]
    unit: float
    knots: Matrix
    projection: Matrix

    @classmethod
    def from_data(cls, call: Node, x: np.ndarray, size: int) -> tuple[ThinPlateBasis, np.ndarray]:
        origin, unit = x.mean(axis=0), float(x.std(axis=0).max())
        points = (x - origin) / unit
        if np.linalg.svd(points, compute_uv=False)[-1] < 0.01 * np.sqrt(len(x)):
            raise FormulaError(
                f"In {call}, the columns are collinear or have very different scales, but s() measures "
                "distance alike in both. Use te(), or scale() each column."
            )
        locations, location_codes = _find_distinct_points(points)
        knots = _spread_knots(locations, size)
        at_knots, features = (_evaluate_radial(each, knots) for each in (knots, locations))
        # These weights make a sum of squares over the locations equal that over the rows.
        features *= np.sqrt(np.bincount(location_codes))[:, None]
        # Radial coefficients that are orthogonal to a plane, scaled to have a unit penalty.
        constrained = np.linalg.svd(at_knots[:, :3])[0][:, 3:]
        energies, rotation = np.linalg.eigh(constrained.T @ at_knots[:, 3:] @ constrained)
        radial = constrained @ rotation / np.sqrt(np.maximum(energies, MIN_RELATIVE_VARIANCE * energies[-1]))
        penalized = np.vstack([-np.linalg.lstsq(features[:, :3], features[:, 3:] @ radial)[0], radial])
        columns = features @ penalized
        variances, rotation = np.linalg.eigh(columns.T @ columns / len(x))
        variances = np.maximum(variances, MIN_RELATIVE_VARIANCE * variances[-1])
        lines = np.eye(len(penalized))[:, 1:3] / points.std(axis=0)
        projection = np.hstack([lines, (penalized @ rotation / np.sqrt(variances))[:, ::-1]])
        basis = cls(tuple(origin.tolist()), unit, convert_to_tuples(knots), convert_to_tuples(projection))
        return basis, np.append([0.0, 0.0], variances.sum() / variances[::-1])[:, None]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        locations, location_codes = _find_distinct_points((x - self.origin) / self.unit)
        columns = _evaluate_radial(locations, np.array(self.knots)) @ np.array(self.projection)
        return columns[location_codes]

    def to_json(self) -> ThinPlateJson:
        return {
            "kind": "thin_plate",
            "origin": list(self.origin),
            "unit": self.unit,
            "knots": list(map(list, self.knots)),
            "projection": list(map(list, self.projection)),
        }


def _find_distinct_points(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct points, and each row's index among them. Complex numbers sort faster than rows."""
    distinct, codes = np.unique(points[:, 0] + 1j * points[:, 1], return_inverse=True)
    return np.column_stack([distinct.real, distinct.imag]), codes


def _spread_knots(points: np.ndarray, count: int) -> np.ndarray:
    """Each knot is the point that is farthest from the earlier knots."""
    knots, distances = [], np.full(len(points), np.inf)
    for _ in range(min(count, len(points))):
        knots.append(points[distances.argmax()])
        distances = np.minimum(distances, ((points - knots[-1]) ** 2).sum(axis=1))
    return np.array(knots)


def _evaluate_radial(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A constant, the coordinates, and r**2 log(r**2) for the distance r to each knot."""
    squared = sum(np.subtract.outer(*pair) ** 2 for pair in zip(points.T, knots.T, strict=True))
    return np.column_stack([np.ones(len(points)), points, squared * np.log(np.maximum(squared, 1e-300))])


type Basis = FourierBasis | TensorProductBasis | ThinPlateBasis
type BasisJson = FourierJson | TensorProductJson | ThinPlateJson


def decode_basis(stored: BasisJson, nodes: tuple[Node, ...]) -> Basis:
    if stored["kind"] == "fourier":
        return FourierBasis(stored["period"], stored["harmonic_count"])
    if stored["kind"] == "thin_plate":
        matrices = convert_to_tuples(stored["knots"]), convert_to_tuples(stored["projection"])
        return ThinPlateBasis(tuple(stored["origin"]), stored["unit"], *matrices)
    knots, projections = map(tuple, stored["knots"]), map(convert_to_tuples, stored["projections"])
    margins = map(Smooth, nodes, knots, projections, strict=True)
    return TensorProductBasis(tuple(margins), convert_to_tuples(stored["moments"]))
