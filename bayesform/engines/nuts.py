"""Running nutpie, for both engines. Its raw Arrow trace is read directly, which no name can break."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from bayesform.engines.nutpie_import import nutpie
from bayesform.engines.protocol import Settings
from bayesform.errors import SamplingError
from bayesform.utils.progress import Progress

# ArviZ's names, and nutpie's.
STATS = {
    "diverging": "diverging", "energy": "energy", "acceptance_rate": "mean_tree_accept",
    "tree_depth": "depth",
    "n_steps": "n_steps", "step_size": "step_size", "reached_max_treedepth": "maxdepth_reached",
}  # fmt: skip
POLL_SECONDS = 0.2


def run_nutpie(
    compiled: Any, settings: Settings, progress: Progress, **options: Any
) -> tuple[Iterator[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    """Each chain's variables (draws x elements, freed as they are read), and the sampler's statistics."""
    finished = [0]

    def record_progress(chains: list[Any]) -> None:
        finished[0] = sum(chain.finished_draws for chain in chains)

    sampler = nutpie.sample(
        compiled, draws=settings.draws, tune=settings.tune, chains=settings.chains,
        cores=min(settings.cores, settings.chains),
        seed=settings.seed, target_accept=settings.target_accept, progress_bar=False, return_raw_trace=True,
        blocking=False, progress_callback=record_progress if progress.show else None, **options,
    )  # fmt: skip
    # Waiting here, not in nutpie, lets Ctrl-C through: nutpie would return a short trace as if whole.
    try:
        while (trace := _wait_for_trace(sampler)) is None:
            progress.update("Sampling", finished[0], settings.chains * (settings.draws + settings.tune))
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    chains, statistics = trace.get_arrow_trace()
    stats = {
        name: np.stack([_read_draws(batch, source, settings)[:, 0] for batch in statistics])
        for name, source in STATS.items()
    }

    def iterate_chains() -> Iterator[dict[str, np.ndarray]]:
        while chains:
            batch = chains.pop(0)
            yield {name: _read_draws(batch, name, settings) for name in batch.column_names}

    return iterate_chains(), stats


def _wait_for_trace(sampler: Any) -> Any:
    try:
        return sampler.wait(timeout=POLL_SECONDS)
    except TimeoutError:
        return None
    except RuntimeError as error:
        raise SamplingError(
            "The sampler found no point with a finite density to start from or continue at. "
            "With an identity or inverse link the mean may be leaving its range: use the default link. "
            "Otherwise look for a prior or fixed value that rules the data out. "
            f"({str(error).splitlines()[0]})"
        ) from error


def _read_draws(batch: Any, name: str, settings: Settings) -> np.ndarray:
    column = pa.array(batch.column(name))
    if len(column) != settings.tune + settings.draws:
        raise SamplingError("Sampling stopped early, so there is no result. Run it again.")
    column = column.slice(settings.tune)
    flat = column.flatten() if hasattr(column, "flatten") else column
    return flat.to_numpy(zero_copy_only=False).reshape(settings.draws, -1)
