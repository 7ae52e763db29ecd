"""What is known of each dataset: one YAML file in `datasets/`."""

from dataclasses import dataclass, field

from ruamel.yaml import YAML

from bayesform.errors import build_unknown_error
from bayesform.utils.resources import get_builtin_directory

type Parameters = dict[str, float]
# True parameters by part. A simulation can follow several models at once; the first is its case study's.
type Truths = dict[str, Parameters]


@dataclass(frozen=True)
class Origin:
    """Where a real file comes from, and how to recognize it."""

    url: str
    rows: int
    sha256: str | None = None

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Record:
    """A dataset's description. `module` names the code that reads and simulates it."""

    name: str
    title: str
    credit: str
    rows: int
    origin: Origin | None
    module: str = field(repr=False)
    seed: int = field(repr=False)
    specified_truths: Truths = field(repr=False, compare=False)

    @property
    def url(self) -> str | None:
        return self.origin.url if self.origin else None

    @property
    def always_simulated(self) -> bool:
        """Whether the dataset is simulated by design, with no real counterpart."""
        return self.origin is None


def names() -> list[str]:
    """The name of every dataset."""
    return sorted(path.stem for path in get_builtin_directory("datasets").glob("*.yaml"))


def describe(name: str) -> Record:
    """A dataset's title, credit and origin. Nothing is downloaded."""
    if name not in names():
        raise build_unknown_error("dataset", name, names())
    entry = YAML(typ="safe").load(get_builtin_directory("datasets") / f"{name}.yaml")
    simulation = entry["simulation"]
    return Record(
        name=name,
        title=entry["title"],
        credit=entry["credit"],
        rows=entry["rows"],
        origin=Origin(**entry["origin"]) if "origin" in entry else None,
        module=entry["module"],
        seed=simulation["seed"],
        specified_truths=simulation["truth"],
    )
