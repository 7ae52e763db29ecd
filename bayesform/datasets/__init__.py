"""The case studies' data: real files, fetched on first use, and simulations with known parameters."""

from bayesform.datasets.catalog import load, truth
from bayesform.datasets.download import UnavailableError
from bayesform.datasets.record import Record, describe, names

__all__ = ["Record", "UnavailableError", "describe", "load", "names", "truth"]
