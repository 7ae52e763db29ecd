"""A model's description, printed as a script, and the table that the script reads."""

import pandas as pd

from bayesform import __version__
from bayesform.engines.pymc.code import format_comment, format_literal, indent_code
from bayesform.engines.pymc.description import ModelDescription, find_names
from bayesform.models.definition import ResolvedModel
from bayesform.models.description import get_metadata
from bayesform.terms.base import ROW_DIMENSION

TEMPLATE = '''\
"""A PyMC model, exported by bayesform {version}. Run this file to sample it, or import `model` from it."""

{metadata}

from pathlib import Path

{imports}

table = pd.read_parquet(Path(__file__).with_name({data_file}))
data = {{name: column.to_numpy() for name, column in table.items()}}
row_count = len(table)
coords = {{
{coords}
}}
{helpers}
with pm.Model(coords=coords) as model:
{statements}

if __name__ == "__main__":
    idata = pm.sample({sampler}, model=model)
    print(az.summary(idata).to_string())
'''
IMPORTS = {"az": "arviz", "np": "numpy", "pd": "pandas", "pm": "pymc", "pt": "pytensor.tensor"}
TARGET_ACCEPT = 0.9


def format_script(model: ResolvedModel, data_file: str) -> tuple[str, pd.DataFrame]:
    """`data_file` is the name under which the script looks for the table, in its own directory."""
    description = ModelDescription(model, is_standalone=True)
    builder, helpers, settings = description.builder, description.select_helpers(), model.spec.sampler
    coords = {ROW_DIMENSION: "range(row_count)"} | {
        dim: builder.format_labels(axis) for axis, dim in builder.dims.items()
    }
    used = find_names("\n".join([*helpers, description.statements])) | {"az", "pd"}
    sampler = {
        "draws": settings.draws, "tune": settings.tune, "chains": settings.chains,
        "target_accept": settings.target_accept or TARGET_ACCEPT, "random_seed": settings.seed,
    }  # fmt: skip
    text = TEMPLATE.format(
        version=__version__,
        metadata="\n".join(format_comment(f"{title}: {value}") for title, value in get_metadata(model)),
        imports="\n".join(f"import {module} as {name}" for name, module in IMPORTS.items() if name in used),
        data_file=format_literal(data_file),
        coords=indent_code("\n".join(f"{format_literal(dim)}: {labels}," for dim, labels in coords.items())),
        helpers="".join(f"\n\n{source}\n" for source in helpers) + "\n" * bool(helpers),
        statements=indent_code(description.statements),
        sampler=", ".join(f"{name}={value}" for name, value in sampler.items() if value is not None),
    )
    return text, pd.DataFrame(builder.columns)
