"""What an engine offers: prepare once, then sample as often as convergence needs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesform.models.definition import Draws
from bayesform.utils.progress import Progress

type SampleStats = dict[str, np.ndarray]


@dataclass(frozen=True)
class Settings:
    """`is_robust` asks for the engine's slower but more robust integrator or adaptation."""

    draws: int
    tune: int
    chains: int
    cores: int
    seed: int
    target_accept: float
    is_robust: bool = False


@dataclass(frozen=True)
class Trace:
    """`stats` holds chain x draw arrays under ArviZ's names, `diverging` among them."""

    draws: Draws
    stats: SampleStats


class Engine(Protocol):
    default_tune: int
    default_target_accept: float

    def sample(self, settings: Settings, progress: Progress) -> Trace: ...
