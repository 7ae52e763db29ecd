"""Option types that the sports outputs share."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from bayesform.outputs.options import Label, Names

type PromotedTeams = Annotated[
    Names | Mapping[Label, Names],
    Field(description="Teams with no match in the fit, or for each the known teams that it resembles."),
]
