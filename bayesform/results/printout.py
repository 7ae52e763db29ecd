"""The sections in which a fit prints."""

import numpy as np

from bayesform.diagnostics.convergence import ConvergenceDiagnostics
from bayesform.diagnostics.inference import Sampling
from bayesform.models.description import get_metadata
from bayesform.outputs.summary import PROBABILITY, build_summary_table, format_summary_row
from bayesform.prediction.posterior import Posterior
from bayesform.results.display import Section

PRINTED_LEVELS = 30


def build_fit_sections(
    posterior: Posterior, diagnostics: ConvergenceDiagnostics, sampling: Sampling
) -> list[Section]:
    resolved, settings = posterior.model, sampling.settings
    header = [line for line in get_metadata(resolved) if line[0] != "Levels"]
    header.append(("Engine", f"{sampling.engine} ({sampling.reason})"))
    draws = f"{settings.chains} chains of {settings.draws:,}"
    header.append(("Draws", f"{draws}, seed {sampling.seed}, {sampling.seconds:.2f} s"))
    table = build_summary_table(posterior, diagnostics)
    long_parameters = [
        p
        for p in resolved.reported
        if p.size > PRINTED_LEVELS or (p.role in ("effect", "weights") and p.hyperparameters)
    ]
    is_printed = np.concatenate(
        [np.full(p.size, not any(p is other for other in long_parameters)) for p in resolved.reported]
    )
    grid = [
        ["", *table.columns],
        *([str(label), *format_summary_row(row)] for label, row in table[is_printed].iterrows()),
    ]
    footer = [f"Intervals are {PROBABILITY:.0%}."]
    if long_parameters:
        footer[0] += f" summary() also lists {', '.join(f'{p.name} ({p.size:,})' for p in long_parameters)}."
    footer += [*sampling.retries, *(f"Note: {note}" for note in resolved.notes)]
    return [header, str(diagnostics), grid, "\n".join(footer)]
