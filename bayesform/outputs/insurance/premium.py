"""Claim frequency times claim severity, draw by draw."""

import numpy as np
import pandas as pd

from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.pairing import (
    LevelOptions,
    align_samples,
    build_severity_predictand,
    read_book,
    require_frequency_and_severity,
)
from bayesform.outputs.insurance.portfolio import (
    Cells,
    compute_exposure,
    compute_weights,
    encode_groups,
)
from bayesform.outputs.options import Columns, Data, Names, NewLevels, OtherFit, Probability, ReadSettings
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand


@register_output(key="pure_premium", shorthand=("severity",), per_row=lambda options: not options.get("by"))
def pure_premium(
    context: OutputContext,
    severity: OtherFit,
    data: Data = None,
    *,
    by: Columns = (),
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The expected cost of one unit of exposure: this frequency model times a severity model.

    Args:
        severity: The model of the cost of one claim. In YAML, its registry name, file or keys.
        data: By default, the policies fitted.
        by: Columns whose combinations are priced. By default, each policy is.
    """
    model, frequency, by = context.model, context.posterior, list(dict.fromkeys(by))
    require_frequency_and_severity(model, severity.model)
    rows = read_book(model, severity.model, data, by, read)
    claim_count = Predictand(frequency, new_levels=new_levels, confirm_new=confirm_new)
    claim_cost = build_severity_predictand(
        align_samples(severity.posterior, frequency), model, LevelOptions(new_levels, confirm_new)
    )
    exposure, weights = compute_exposure(model, rows), compute_weights(model, rows)
    rows.check_rows(exposure == 0, "The exposure is zero", "Filter out those rows.")
    cells, claims = (
        Cells([claim_count, claim_cost], rows),
        weights * Cells([claim_count], rows).compute_means(),
    )
    # The fits are independent, so their means multiply, without the Monte Carlo error of pairing their draws.
    costs = claims * Cells([claim_cost], rows).compute_means()
    if by:
        codes, first = encode_groups(rows.frame, by)
        index = rows.frame.iloc[first].set_index(by).index
        totals = compute_estimates(cells.compute_totals(codes, weights), prob)
        exposure, claims, costs = (np.bincount(codes, values) for values in (exposure, claims, costs))
    else:
        index = rows.frame.index
        by_cell = np.concatenate([compute_estimates(part, prob) for _, part in cells.iterate_chunks()])
        totals = by_cell[cells.codes] * (weights * cells.scale)[:, None]
    totals[:, 0] = costs
    parts = {"exposure": exposure, "frequency": claims / exposure, "severity": costs / claims}
    table = pd.DataFrame(parts | dict(zip(ESTIMATES, totals.T / exposure, strict=True)), index)
    note = f"Per unit of exposure, on the {len(rows):,} {context.describe_rows(data)} rows."
    if severity.model.response.is_truncated:
        note += " Severity is conditional on each row's truncation bounds."
    return annotate_table(table, note)
