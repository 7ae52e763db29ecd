"""Writing the script and its data side by side."""

import os
from pathlib import Path

from bayesform.engines.pymc.script import IMPORTS, format_script
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.utils.writing import write_atomically


def write_script(
    model: ResolvedModel, path: str | os.PathLike[str], *, overwrite: bool = False
) -> tuple[Path, Path]:
    """The paths of the script and of its data. Neither is written unless both can be."""
    script = Path(path).expanduser()
    if script.suffix != ".py":
        raise SpecError(f"The script's name must end in .py, as in model.py, not '{path}'.")
    if script.stem in (module.partition(".")[0] for module in IMPORTS.values()):
        raise SpecError(f"A script named {script.name} would hide that package. Call it model.py.")
    # Not model.parquet, which may well be the user's own data.
    data = script.with_name(f"{script.stem}_data.parquet")
    text, table = format_script(model, data.name)
    with (
        write_atomically(script, overwrite=overwrite) as new_script,
        write_atomically(data, overwrite=overwrite) as new_data,
    ):
        new_script.write_text(text, encoding="utf-8")
        table.to_parquet(new_data, index=False)
    return script, data
