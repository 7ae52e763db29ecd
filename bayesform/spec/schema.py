"""Every key of a run. The same names are Python keywords and YAML keys."""

from typing import Any, Literal

from pydantic import BaseModel, Field, StrictFloat, field_validator

from bayesform.data.options import Matches, ReadOptions
from bayesform.errors import format_option
from bayesform.spec.analysis_keys import AnalysisKeys
from bayesform.spec.batch_keys import BatchKeys
from bayesform.spec.extra_data import ExtraValue
from bayesform.spec.fields import STRICT_CONFIG, Label, Names
from bayesform.spec.output_keys import OutputKeys
from bayesform.utils.resources import list_examples

type UserPrior = str | StrictFloat | list[UserPrior] | dict[str, UserPrior] | None


class Sampler(BaseModel):
    """Settings that you leave out are chosen for you, and raised if the fit has not converged."""

    model_config = STRICT_CONFIG

    engine: Literal["auto", "native", "bambi"] = "auto"
    """`auto` is the native engine, unless `method` needs Bambi."""
    method: Literal["nutpie", "pymc", "numpyro"] = "nutpie"
    """The NUTS implementation. `pymc` and `numpyro` need the bambi engine."""
    draws: int | None = Field(default=None, ge=10, le=10_000_000)
    """Draws kept from each chain (1,000)."""
    tune: int | None = Field(default=None, ge=10, le=10_000_000)
    """Tuning steps in each chain."""
    chains: int = Field(default=4, ge=1, le=1000)
    """Independent chains."""
    cores: int | None = Field(default=None, ge=1)
    """Threads to use (all available). The draws do not depend on it."""
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """Makes the fit repeatable. Without one, a seed is drawn and recorded."""
    target_accept: float | None = Field(default=None, gt=0, lt=1)
    """Nearer 1 means smaller steps and fewer divergences."""
    progress: bool | None = None
    """Show progress. By default it shows in a terminal or notebook once work takes over a second."""

    @field_validator("draws", "tune", "chains", "cores", "seed", mode="before")
    @classmethod
    def _reject_boolean(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("it should be an integer")
        return value


class CustomFamily(BaseModel):
    """A response distribution defined by its log-density, in the formula language."""

    model_config = STRICT_CONFIG

    support: str
    """The values that the response can take, such as `real` or `positive`."""
    parameters: dict[str, str] = Field(min_length=1)
    """Each parameter's link. The first parameter takes the main formula."""
    log_density: str
    """An expression in the parameters and the response, `y`."""
    mean: str | None = None
    """An expression in the parameters. Without it, the mean is computed numerically."""
    log_cdf: str | None = None
    """An expression in the parameters and `y`. Without it, the CDF is computed numerically."""


class Spec(BatchKeys, OutputKeys, AnalysisKeys, ReadOptions):
    """A bayesform run or registry entry."""

    model_config = STRICT_CONFIG

    description: str = ""
    """One line for `bayesform list`."""
    formula: Names = Field(min_length=1)
    """`y ~ x + (1|g)`, or a list whose later entries model parameters (`sigma ~ x`) or further responses."""
    family: str | dict[str, str] = "gaussian"
    """The response's distribution, or distributions by response."""
    nonlinear: bool = False
    """The response's formula is an expression, in parameters that each have a formula of their own."""
    residual_correlation: bool = False
    """Correlate the residuals of several Gaussian or Student t responses."""
    custom_families: dict[str, CustomFamily] = {}
    """Distributions of your own, by the name that `family` uses."""
    link: str | dict[str, str] | None = None
    """The main link, or links by parameter."""
    data: str | None = None
    """A data file, relative to the YAML file that names it."""
    extra_data: dict[str, ExtraValue] = {}
    """Tables (frames or files), lists and numbers that a formula names. They are saved with the fit."""
    dataset: str | None = None
    """A built-in dataset, used when there is no `data`."""
    simulated: bool = False
    """Use the dataset's simulated version."""
    filter: str | None = None
    """Keep the rows where this holds, such as `cost > 0 and area != 'F'`."""
    matches: Matches | None = None
    """Reshape a match table into a row for each side, with the columns goals, home, attack and defence."""
    missing: Literal["error", "drop"] = "error"
    """What to do with rows that lack a value that the model needs."""
    levels: dict[str, list[Label]] = {}
    """The order of a column's levels, lowest first."""
    categorical: Names = []
    """Columns of numbers to treat as factors."""
    priors: dict[str, UserPrior] = {}
    """By term or parameter: `Normal(0, 2)`, a number (which fixes it), or a mapping by level."""
    center_predictors: bool = False
    """Your prior for an intercept is on its value at the predictors' means. True if it is a `bambi.Prior`."""
    auto_scale: bool = True
    """False gives Bambi's unscaled default priors: flat for coefficients and for groups' scales."""
    correlate: Names = []
    """Grouping factors whose intercepts and slopes are correlated, under an LKJ prior."""
    zero_sum: Names = []
    """Factors whose effects sum to zero."""
    reference: dict[str, Label] = {}
    """The base level of each factor."""
    names: dict[str, str] = {}
    """New names for terms."""
    sampler: Sampler = Sampler()
    """The sampler's settings, which may also be given at the top level."""
    against: str | None = None
    """The built-in example that `verify` compares with. A file of your own is an argument of `verify`."""

    @field_validator("against")
    @classmethod
    def _validate_example(cls, name: str | None) -> str | None:
        if name is not None and name not in list_examples():
            raise ValueError(
                f"it may name only a built-in example ({', '.join(list_examples())}). "
                f"Pass a file of your own to verify, with {format_option('against')}"
            )
        return name


def build_json_schema() -> dict[str, Any]:
    """The schema of a YAML file, where `extends` may supply any key and sampler keys may be top-level."""
    schema = Spec.model_json_schema()
    del schema["required"]
    extends = {
        "anyOf": [{"type": "string"}, {"$ref": "#"}],
        "description": "A registry name or YAML file to start from, or its keys written in place.",
    }
    keys = {"extends": extends} | schema["properties"] | schema["$defs"]["Sampler"]["properties"]
    keys["against"]["anyOf"] = [{"enum": list(list_examples())}]
    schema["properties"] = {name: _make_nullable(key) for name, key in keys.items()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _make_nullable(key: dict[str, Any]) -> dict[str, Any]:
    """null removes an inherited key."""
    annotations = {name: key[name] for name in ("description", "default") if name in key}
    constraints = {
        name: constraint for name, constraint in key.items() if name not in (*annotations, "title")
    }
    options, null = constraints.get("anyOf", [constraints]), {"type": "null"}
    return annotations | {"anyOf": options if null in options else [*options, null]}
