"""Special functions that expressions may call. Each is on the log scale, so that it holds in far tails."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Lock

import numpy as np
from scipy import special

from bayesform.distributions.special.tweedie_grid import sum_series_by_draw

type Kernel = Callable[[np.ndarray, np.ndarray], None]

_COMPILATION_LOCK = Lock()


@dataclass(frozen=True)
class SpecialFunction:
    """Its kernel is the function `name` of `module` in this package, and its PyTensor form is the function
    `name` of engines/pymc/helpers.txt. `scipy_form` saves loading the kernel where SciPy is as accurate.
    `grid_form` is a quicker form for rows x draws. It returns NaN in the rows that need the kernel.
    """

    name: str
    argument_count: int
    module: str
    scipy_form: Callable[..., np.ndarray] | None = None
    grid_form: Callable[..., np.ndarray | None] | None = None

    def load_kernel(self) -> Kernel:
        """A Numba function `kernel(arguments, results)`, callable from compiled code.

        `arguments` is argument_count x n. `results` is (1 + argument_count) x n: the value, then the partial
        derivative in each argument. Both are C-contiguous float64.
        """
        return getattr(import_module(f"{__name__}.{self.module}"), self.name)

    def evaluate(self, *arguments: np.ndarray) -> np.ndarray:
        """The values, with NumPy's broadcasting."""
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        by_row = [index for index, array in enumerate(arrays) if array.ndim == 2]
        if len(by_row) == 1 and arrays[by_row[0]].shape[1] == 1 and max(a.ndim for a in arrays) == 2:
            # One data column against shared parameters: counts repeat, so evaluate each value once.
            distinct, inverse = np.unique(arrays[by_row[0]][:, 0], return_inverse=True)
            arrays[by_row[0]] = distinct[:, None]
            return self._evaluate_all(arrays)[inverse]
        return self._evaluate_all(arrays)

    def _evaluate_all(self, arrays: list[np.ndarray]) -> np.ndarray:
        if self.scipy_form is not None:
            return self.scipy_form(*arrays)
        if self.grid_form is None or (values := self.grid_form(*arrays)) is None:
            return self._evaluate_with_kernel(arrays)
        if (rows := np.isnan(values[:, 0])).any():
            values[rows] = self._evaluate_with_kernel([each[rows] for each in np.broadcast_arrays(*arrays)])
        return values

    def _evaluate_with_kernel(self, arrays: list[np.ndarray]) -> np.ndarray:
        # Transposed, so that neighboring elements share a posterior draw, whose work a kernel may reuse.
        stacked = np.array([array.T for array in np.broadcast_arrays(*arrays)], order="C")
        return self.run_kernel(stacked.reshape(len(arrays), -1))[0].reshape(stacked.shape[1:]).T

    def run_kernel(self, arguments: np.ndarray) -> np.ndarray:
        """The kernel's `results`, from Python."""
        results = np.empty((1 + self.argument_count, arguments.shape[1]))
        with _COMPILATION_LOCK:
            kernel = _compile_for_python(self)
        kernel(np.ascontiguousarray(arguments, dtype=float), results)
        return results


@cache
def _compile_for_python(function: SpecialFunction) -> Kernel:
    import numba

    from bayesform.utils.compilation import compile_cached

    def build(can_cache: bool) -> Kernel:
        return numba.njit(
            "void(float64[:, ::1], float64[:, ::1])",
            cache=can_cache, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"},
        )(function.load_kernel().py_func)  # type: ignore[attr-defined]  # fmt: skip

    return compile_cached(f"the function {function.name}", Path(__file__).parent.glob("*.py"), build)


def _compute_log_scaled_ndtr(x: np.ndarray) -> np.ndarray:
    return np.where(x < 0, np.log(special.erfcx(-x / np.sqrt(2)) / 2), special.log_ndtr(x) + x**2 / 2)


def _compute_log_rising_factorial(start: np.ndarray, count: np.ndarray) -> np.ndarray:
    if np.max(start, initial=0.0) < 1e4:
        return special.gammaln(start + count) - special.gammaln(start)
    stirling = (start - 0.5) * np.log1p(count / start) + count * (np.log(start + count) - 1)
    stirling -= count / (12 * start * (start + count))
    return np.where(start < 1e4, special.gammaln(start + count) - special.gammaln(start), stirling)


SPECIAL_FUNCTIONS = {
    function.name: function
    for function in (
        # log Phi(x), and log Phi(x) + x**2 / 2.
        SpecialFunction("log_ndtr", 1, "normal", special.log_ndtr),
        SpecialFunction("log_scaled_ndtr", 1, "normal", _compute_log_scaled_ndtr),
        # (a, n): lgamma(a + n) - lgamma(a), without cancellation at a large a.
        SpecialFunction("log_rising_factorial", 2, "factorial", _compute_log_rising_factorial),
        # (a, log x): the regularized incomplete gamma functions P and Q.
        SpecialFunction("log_gamma_lower", 2, "incomplete"),
        SpecialFunction("log_gamma_upper", 2, "incomplete"),
        # (a, b, logit x): the regularized incomplete beta function.
        SpecialFunction("log_beta_lower", 3, "incomplete"),
        # (nu, x): the CDF of Student's t.
        SpecialFunction("log_student_t_cdf", 2, "incomplete"),
        # log I0(x) - x.
        SpecialFunction("log_scaled_bessel_i0", 1, "bessel", lambda x: np.log(special.i0e(x))),
        # (a, log z): the sum over j >= 1 of z**j / (j! Gamma(j a)).
        SpecialFunction("log_tweedie_series", 2, "tweedie", grid_form=sum_series_by_draw),
    )
}
