"""Model and Fit. Registered outputs add their other methods."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from bayesform.diagnostics.convergence import ConvergenceDiagnostics, diagnose_convergence
from bayesform.diagnostics.inference import Sampling, check_draw_memory, sample_posterior
from bayesform.engines.choice import choose_engine
from bayesform.engines.protocol import Trace
from bayesform.errors import SpecError, build_unknown_error
from bayesform.models.definition import ResolvedModel
from bayesform.models.description import format_prior_lines, get_metadata
from bayesform.models.holdout import split_holdout
from bayesform.models.idata import build_data_tree
from bayesform.models.imputations import select_imputation
from bayesform.models.resolve import resolve_model
from bayesform.outputs.context import OutputContext
from bayesform.prediction.posterior import Posterior, build_dry_run_posterior
from bayesform.results.display import Printable, Section
from bayesform.results.methods import add_output_methods
from bayesform.results.printout import build_fit_sections
from bayesform.spec.bambi_keywords import translate_sampler_keywords
from bayesform.spec.keywords import document_keywords
from bayesform.spec.request import Layer, Request, convert_to_builtin
from bayesform.spec.schema import Sampler
from bayesform.utils.writing import PathArgument, write_atomically

if TYPE_CHECKING:
    import bambi
    import pymc
    import xarray as xr
    from matplotlib.figure import Figure

    from bayesform.results.signatures import FitSignatures, ModelSignatures
    from bayesform.spec.keyword_types import SamplerKeywords
else:
    FitSignatures = ModelSignatures = Printable


class Model(ModelSignatures):
    """A validated model that has not been sampled."""

    def __init__(self, resolved: ResolvedModel, request: Request) -> None:
        self.resolved = resolved
        self.request = request
        self.engine, self.engine_reason = choose_engine(resolved)
        check_draw_memory(resolved)

    @classmethod
    def from_request(cls, request: Request) -> Model:
        """The model on the training rows, once a dry run shows that the holdout can be scored."""
        training, holdout_rows = split_holdout(request)
        model = cls(resolve_model(request, training), request)
        if holdout_rows is not None:
            model.check_outputs(holdout_rows, keys=("holdout",))
        return model

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds no more of the data than a saved fit does."""
        from bayesform.storage.pickling import remove_unused_data

        return type(self), remove_unused_data(self.resolved, self.request)

    @property
    def _context(self) -> OutputContext:
        return OutputContext(Posterior(self.resolved, {}, self.resolved.spec.sampler.seed or 0), self.request)

    def check_outputs(
        self, holdout_rows: pd.DataFrame | None = None, keys: tuple[str, ...] | None = None
    ) -> None:
        """Raise, before sampling, any error that the requested outputs (or those under `keys`) would."""
        from bayesform.outputs.executor import check_requested_outputs

        posterior = build_dry_run_posterior(self.resolved)
        check_requested_outputs(
            OutputContext(posterior, self.request, None, holdout_rows, is_dry_run=True), keys
        )

    @property
    def priors(self) -> pd.DataFrame:
        """Each resolved prior, and where it came from."""
        return pd.DataFrame(format_prior_lines(self.resolved)).set_index("parameter")

    @property
    def notes(self) -> tuple[str, ...]:
        return self.resolved.notes

    def plot(self, name: str = "prior_predictive", **options: object) -> Figure:
        """A Matplotlib figure of what the priors imply, before any fit."""
        from bayesform.plots.catalog import draw_plot

        return draw_plot(self._context, name, **options)

    def to_bambi(self) -> bambi.Model:
        """A `bambi.Model` with the same rows, columns and priors."""
        from bayesform.engines.bambi.build import to_bambi

        return to_bambi(self.resolved)

    def to_pymc(self, *, imputation: int | None = None) -> pymc.Model:
        """A `pymc.Model` whose free variables are the parameters that a fit reports.

        `imputation` chooses one of a list of imputed data sets, counted from 1.
        """
        from bayesform.engines.pymc.graph import build_pymc_model

        return build_pymc_model(select_imputation(self.resolved, imputation))

    def _build_sections(self) -> list[Section]:
        header = [*get_metadata(self.resolved), ("Engine", f"{self.engine} ({self.engine_reason})")]
        priors = [("Parameter", "Prior", "From"), *format_prior_lines(self.resolved)]
        return [header, priors, "\n".join(f"Note: {note}" for note in self.notes)]

    @document_keywords("SamplerKeywords")
    def fit(self, **sampler: Unpack[SamplerKeywords]) -> Fit:
        """Sample the posterior."""
        settings = translate_sampler_keywords(sampler)
        model = self._with_sampler(settings) if settings else self
        fit = Fit(model, *sample_posterior(model.resolved))
        fit.warn_unless_converged()
        return fit

    def export(
        self, path: PathArgument = "model.py", *, overwrite: bool = False, imputation: int | None = None
    ) -> Path:
        """Write a standalone PyMC script for this model, with its data beside it."""
        from bayesform.engines.pymc.files import write_script

        return write_script(select_imputation(self.resolved, imputation), path, overwrite=overwrite)[0]

    def _with_sampler(self, sampler: Mapping[str, object]) -> Model:
        for name in sampler:
            if name not in Sampler.model_fields:
                raise build_unknown_error("sampler setting", name, Sampler.model_fields)
        request = self.request.with_layer(
            Layer(convert_to_builtin({k: v for k, v in sampler.items() if v is not None}))
        )
        resolved = replace(self.resolved, spec=request.spec)
        vars(resolved)["design_data"] = self.resolved.design_data
        return Model(resolved, request)


class Fit(FitSignatures):
    """A sampled model. It behaves the same whichever engine sampled it."""

    def __init__(
        self,
        model: Model,
        trace: Trace,
        sampling: Sampling,
        verdict: ConvergenceDiagnostics | None = None,
    ) -> None:
        self.model = model
        self.trace = trace
        self.sampling = sampling
        self.posterior = Posterior(model.resolved, trace.draws, sampling.seed)
        self.verdict = verdict or diagnose_convergence(
            model.resolved, trace.draws, trace.stats["diverging"], sampling.settings.cores
        )
        self._cache: dict[str, object] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Cached results and holdout rows are not pickled."""
        return type(self), (self.model, self.trace, self.sampling, self.verdict), {"versions": self.versions}

    @property
    def _context(self) -> OutputContext:
        return OutputContext(self.posterior, self.model.request, self.verdict, cache=self._cache)

    @property
    def engine(self) -> str:
        return self.sampling.engine

    @property
    def seed(self) -> int:
        return self.sampling.seed

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    @cached_property
    def idata(self) -> xr.DataTree:
        """The posterior, sampler statistics and observed data, as ArviZ takes them."""
        tree = build_data_tree(self.model.resolved, self.trace.draws, self.trace.stats)
        tree.attrs["verdict"] = str(self.verdict)
        return tree

    def warn_unless_converged(self) -> None:
        self._context.warn_unless_converged()

    def to_arviz(self) -> xr.DataTree:
        """`idata` with the predictions, log-likelihood, prior and log-prior that ArviZ's checks take."""
        from bayesform.outputs.general.arviz_groups import add_arviz_groups

        self.warn_unless_converged()
        return add_arviz_groups(self.idata, self.posterior)

    def select_hypotheses(self) -> list[str]:
        """The statements under the `hypotheses` key that apply to this fit."""
        from bayesform.outputs.general.hypothesis import select_hypotheses

        return select_hypotheses(self._context)

    def plot(self, name: str = "forest", **options: object) -> Figure:
        """A Matplotlib figure by name. docs/plots.md lists the plots and their options."""
        from bayesform.plots.catalog import draw_plot

        self.warn_unless_converged()
        return draw_plot(self._context, name, **options)

    def report(self, path: PathArgument, *, overwrite: bool = False) -> Path:
        """Write one self-contained HTML page, and return its path."""
        from bayesform.report.page import render_report

        self.warn_unless_converged()
        with write_atomically(path, overwrite=overwrite) as temporary:
            page = render_report(self._context, self.sampling, versions=self.versions)
            temporary.write_text(page, encoding="utf-8")
        return Path(path).expanduser()

    @cached_property
    def versions(self) -> dict[str, str]:
        """The releases of bayesform and of the packages that made the draws."""
        from bayesform.storage.record import get_versions

        return dict(get_versions(self.engine))

    def save(
        self,
        path: PathArgument,
        *,
        include_data: bool = True,
        keep: str | Iterable[str] = (),
        overwrite: bool = False,
    ) -> Path:
        """Write a netCDF file that `bayesform.load` and ArviZ open.

        It holds the columns that the model uses and those in `keep`. With `include_data=False` it holds no
        rows, row labels or paths.
        """
        from bayesform.storage.fits import write_fit
        from bayesform.storage.sharing import remove_data

        model = self.model.resolved if include_data else remove_data(self.model.resolved)
        columns = [keep] if isinstance(keep, str) else list(keep)
        if columns and model.frame is None:
            raise SpecError("`keep` names columns to save, but no data are saved. Leave it out.")
        with write_atomically(path, overwrite=overwrite) as temporary:
            write_fit(temporary, model, self.trace, self.sampling, self.versions, keep=columns)
        return Path(path).expanduser()

    def export(
        self, path: PathArgument = "model.py", *, overwrite: bool = False, imputation: int | None = None
    ) -> Path:
        """Write the model as a PyMC script that needs no bayesform, with its data in a file beside it."""
        return self.model.export(path, overwrite=overwrite, imputation=imputation)

    def to_bambi(self) -> tuple[bambi.Model, xr.DataTree]:
        """A `bambi.Model` and these draws, as its `predict` and `bambi.interpret` take them."""
        from bayesform.engines.pymc.bambi_draws import build_bambi_posterior

        built = self.model.to_bambi()
        built.build()
        draws = self.idata.copy()
        draws["posterior"] = build_bambi_posterior(self.posterior, built)
        return built, draws

    def _build_sections(self) -> list[Section]:
        return build_fit_sections(self.posterior, self.verdict, self.sampling)


add_output_methods(Model, "model")
add_output_methods(Fit, "fit")
