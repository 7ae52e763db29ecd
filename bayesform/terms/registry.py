"""Every kind of term. A new kind is added to `TERM_CLASSES` and `TermJson`."""

from typing import cast

from bayesform.errors import build_unknown_error
from bayesform.formula.algebra import Product
from bayesform.terms.autoregression import AutoregressionTerm, AutoregressionTermJson
from bayesform.terms.base import Term
from bayesform.terms.fixed import FixedTerm, FixedTermJson
from bayesform.terms.gaussian_process import GaussianProcessTerm, GaussianProcessTermJson
from bayesform.terms.group import GroupTerm, GroupTermJson
from bayesform.terms.known_covariance import KnownCovarianceTerm, KnownCovarianceTermJson
from bayesform.terms.monotonic import (
    MonotonicSlopeTerm,
    MonotonicSlopeTermJson,
    MonotonicTerm,
    MonotonicTermJson,
)
from bayesform.terms.random_walk import RandomWalkTerm, RandomWalkTermJson
from bayesform.terms.spatial import ArealTerm, ArealTermJson
from bayesform.terms.spline import SplineTerm, SplineTermJson
from bayesform.terms.surface import SurfaceTerm, SurfaceTermJson

TERM_CLASSES: tuple[type[Term], ...] = (
    FixedTerm,
    GroupTerm,
    SplineTerm,
    MonotonicTerm,
    GaussianProcessTerm,
    RandomWalkTerm,
    AutoregressionTerm,
    ArealTerm,
    KnownCovarianceTerm,
    SurfaceTerm,
    MonotonicSlopeTerm,
)
type TermJson = (
    FixedTermJson
    | GroupTermJson
    | SplineTermJson
    | MonotonicTermJson
    | GaussianProcessTermJson
    | RandomWalkTermJson
    | AutoregressionTermJson
    | ArealTermJson
    | KnownCovarianceTermJson
    | SurfaceTermJson
    | MonotonicSlopeTermJson
)

TERM_FUNCTIONS = {cls.function_name: cls for cls in TERM_CLASSES if cls.function_name}
LABEL_ARGUMENTS = {name: cls.label_arguments for name, cls in TERM_FUNCTIONS.items()} | {
    "cut": (),
    "gr": (0, "g"),
}
_CLASSES_BY_KIND = {cls.kind: cls for cls in TERM_CLASSES}


def get_term_class(product: Product) -> type[Term]:
    if any(node.calls("mo") for node in product.factors):
        return MonotonicSlopeTerm if product.group else MonotonicTerm
    if (
        product.factors
        and product.factors[0].calls("s")
        and SurfaceTerm.handles_spline_call(product.factors[0])
    ):
        return SurfaceTerm
    if product.group:
        return KnownCovarianceTerm if any(node.calls("gr") for node in product.group) else GroupTerm
    if product.factors and product.factors[0].calls(*TERM_FUNCTIONS):
        return TERM_FUNCTIONS[product.factors[0].value]
    return FixedTerm


def encode_term(term: Term) -> TermJson:
    if type(term) not in TERM_CLASSES:
        raise TypeError(f"{type(term).__name__} is not in TERM_CLASSES, so a saved fit could not load it")
    return cast("TermJson", term.to_json())


def decode_term(stored: TermJson) -> Term:
    if stored["kind"] not in _CLASSES_BY_KIND:
        raise build_unknown_error("kind of term", stored["kind"], _CLASSES_BY_KIND)
    return _CLASSES_BY_KIND[stored["kind"]].from_json(stored)
