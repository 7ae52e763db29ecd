"""Sampling the Bambi model with nutpie, or with PyMC's or NumPyro's NUTS."""

import logging
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from bayesform.distributions.prior import Prior
from bayesform.engines.bambi.build import to_bambi
from bayesform.engines.nuts import run_nutpie
from bayesform.engines.protocol import Settings, Trace
from bayesform.errors import build_missing_extra_error
from bayesform.models.definition import ResolvedModel
from bayesform.models.idata import escape_netcdf_name
from bayesform.terms.parameter_builder import Role
from bayesform.utils.progress import Progress

JITTER = 0.1
INITIALIZED_ROLES = (Role.COEFFICIENT, Role.AUXILIARY, Role.HYPERPARAMETER, Role.THRESHOLD)


def _choose_initial_values(model: ResolvedModel, graph: pm.Model) -> dict[str, np.ndarray]:
    """The default priors' centers, where the actual prior allows them."""

    def is_in_support(prior: Prior, value: float) -> bool:
        return prior.support[0] < value < prior.support[1]

    free_names = {variable.name for variable in graph.free_RVs}
    return {
        escape_netcdf_name(p.name): np.reshape(p.initial_value, p.shape)
        for p in model.reported
        if escape_netcdf_name(p.name) in free_names and p.role in INITIALIZED_ROLES and not p.hyperparameters
        and all(map(is_in_support, p.priors, p.initial_value, strict=True))
    }  # fmt: skip


class BambiEngine:
    default_tune = 1000
    # Smaller steps than PyMC's default: a second run after divergences would cost more.
    default_target_accept = 0.9

    def __init__(self, model: ResolvedModel, progress: Progress) -> None:
        if model.spec.sampler.method == "numpyro" and find_spec("numpyro") is None:
            raise build_missing_extra_error("method='numpyro'", "numpyro")
        progress.update("Building the Bambi model")
        bambi_model = to_bambi(model)
        bambi_model.build()
        self.model, self.graph = model, bambi_model.backend.model
        self.initial_values = _choose_initial_values(model, self.graph)
        self.names = [escape_netcdf_name(parameter.name) for parameter in model.reported]

    @cached_property
    def compiled(self) -> Any:
        compiled = nutpie.compile_pymc_model(
            self.graph, var_names=self.names, initial_points=self.initial_values, jitter_rvs=set()
        )
        center = compiled.initial_point_func(0)

        def jitter_center(seed: int) -> np.ndarray:
            # The coordinates are in prior sds, where nutpie's own jitter of 1 can overflow a log link.
            return center + np.random.default_rng(seed).uniform(-JITTER, JITTER, len(center))

        return replace(compiled, initial_point_func=jitter_center)

    def sample(self, settings: Settings, progress: Progress) -> Trace:
        progress.update("Compiling the model")
        sample = (
            self._sample_with_nutpie if self.model.spec.sampler.method == "nutpie" else self._sample_with_pymc
        )
        sampled, stats = sample(settings, progress)
        draws = {}
        for name, parameter in self.model.parameters.items():
            shape = (settings.chains, settings.draws, *parameter.shape)
            if parameter.is_fixed:
                draws[name] = np.full(
                    shape, np.reshape([p.numbers[0] for p in parameter.priors], parameter.shape)
                )
            else:
                draws[name] = sampled[escape_netcdf_name(name)].reshape(shape)
        return Trace(draws, stats)

    def _sample_with_nutpie(
        self, settings: Settings, progress: Progress
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        # Low-rank adaptation copes with correlated coefficients, the usual cause of poor mixing here.
        # A Gaussian process always has them: its longest wave is nearly an intercept.
        has_process = any(parameter.role == "weights" for parameter in self.model.reported)
        adaptation = (
            "low_rank" if (settings.is_robust or has_process) and self.compiled.n_dim <= 500 else "diag"
        )
        chains, stats = run_nutpie(self.compiled, settings, progress, adaptation=adaptation)
        chain_draws = list(chains)
        return {name: np.stack([chain[name] for chain in chain_draws]) for name in self.names}, stats

    def _sample_with_pymc(
        self, settings: Settings, progress: Progress
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        progress.update("Sampling")
        logger = logging.getLogger("pymc")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            tree = pm.sample(
                settings.draws, tune=settings.tune, chains=settings.chains, random_seed=settings.seed,
                cores=min(settings.cores, settings.chains), target_accept=settings.target_accept,
                initvals=self.initial_values, nuts_sampler=self.model.spec.sampler.method,
                var_names=self.names, model=self.graph, progressbar=False, compute_convergence_checks=False,
            )  # fmt: skip
        finally:
            logger.setLevel(level)
        # After Ctrl-C, PyMC returns the draws so far.
        if tree.sample_stats["diverging"].shape != (settings.chains, settings.draws):
            raise KeyboardInterrupt
        stats = {
            name: tree.sample_stats[name].to_numpy()
            for name in ("diverging", "energy", "n_steps", "step_size")
        }
        return {name: tree.posterior[name].to_numpy() for name in self.names}, stats
