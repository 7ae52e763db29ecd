"""A fit to a file and back."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyarrow import ArrowException

from bayesform.diagnostics.inference import Sampling
from bayesform.engines.protocol import Trace
from bayesform.errors import StorageError
from bayesform.models.definition import ResolvedModel
from bayesform.models.idata import ROW_DIMENSION, collect_observed_data, escape_netcdf_name
from bayesform.models.imputations import list_table_names
from bayesform.spec.extra_data import ExtraTable, select_tables
from bayesform.spec.schema import Spec
from bayesform.storage.container import BAYESFORM_GROUP, FORMAT, Group, read_container, write_container
from bayesform.storage.format_1_functions import compare_format_1_calls
from bayesform.storage.functions import compare_calls, find_called_functions, record_calls
from bayesform.storage.migrations import migrate_sample_stats
from bayesform.storage.model_codec import decode_model, encode_model
from bayesform.storage.record import (
    RecordJson,
    decode_sampling,
    dump_spec,
    encode_sampling,
    format_json,
    parse_record,
)
from bayesform.storage.rows import decode_rows, encode_rows, encode_table, select_retained_rows

SAMPLE_DIMS = ("chain", "draw")
# What HDF5, Arrow, JSON, pydantic and a migration raise on content that does not match the format.
MALFORMED_FILE_ERRORS = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    ArrowException,
)

type CallComparer = Callable[[ResolvedModel], Iterator[tuple[str, bool]]]


class StoredFit(NamedTuple):
    """`model` is without the Python functions, if any, that `record["functions"]` names."""

    model: ResolvedModel
    trace: Trace
    sampling: Sampling
    record: RecordJson
    compare_calls: CallComparer


def write_fit(
    path: Path,
    model: ResolvedModel,
    trace: Trace,
    sampling: Sampling,
    versions: dict[str, str],
    *,
    keep: Iterable[str] = (),
    key: str = "",
) -> None:
    chains, draw_count = trace.stats["diverging"].shape
    coordinates = {"chain": np.arange(chains), "draw": np.arange(draw_count)}
    groups = {
        "posterior": Group(labels=dict(coordinates)),
        "sample_stats": Group(
            {name: (SAMPLE_DIMS, values) for name, values in trace.stats.items()}, coordinates
        ),
        BAYESFORM_GROUP: Group(),
    }
    draw_paths = {}
    for index, (name, parameter) in enumerate(model.parameters.items()):
        labels = {
            escape_netcdf_name(axis.dim): np.array(axis.labels, dtype=object) for axis in parameter.axes
        }
        # Fixed parameters are hidden from ArviZ.
        group, variable = (
            (BAYESFORM_GROUP, f"fixed_{index}")
            if parameter.is_fixed
            else ("posterior", escape_netcdf_name(name))
        )
        groups[group].variables[variable] = ((*SAMPLE_DIMS, *labels), trace.draws[name])
        groups[group].labels |= labels
        draw_paths[name] = f"{group}/{variable}"
    if model.frame is not None:
        groups["observed_data"] = Group(
            collect_observed_data(model), {ROW_DIMENSION: np.arange(model.row_count)}
        )
        groups[BAYESFORM_GROUP].variables["rows"] = (
            ("byte",),
            encode_rows(select_retained_rows(model, keep)),
        )
    for index, frame in enumerate(model.extra_tables.values()):
        groups[BAYESFORM_GROUP].variables[f"table_{index}"] = ((f"table_{index}_byte",), encode_table(frame))
    record: RecordJson = {
        "model": encode_model(model),
        "spec": dump_spec(model.spec),
        "sampling": encode_sampling(sampling),
        "versions": versions,
        "draw_paths": draw_paths,
        "functions": list(find_called_functions(model)),
        "function_calls": record_calls(model),
        "model_columns": [] if model.frame is None else list(model.frame.columns),
        "cache_key": key,
    }
    attributes = {
        "modeling_interface": "bayesform",
        "bayesform_format": str(FORMAT),
        "data_source": model.source,
    }
    write_container(path, groups, format_json(record), attributes)


def read_fit(path: Path) -> StoredFit:
    try:
        return _decode_fit(*read_container(path))
    except FileNotFoundError, NotADirectoryError:
        raise StorageError(f"There is no saved fit at {path}. Check the path.") from None
    except MALFORMED_FILE_ERRORS as error:
        if isinstance(error, OSError) and error.filename:
            raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
        reason = " ".join(str(error).split())[:200]
        raise StorageError(
            f"{path} is not a fit as bayesform saves it ({reason}). Fit the model again."
        ) from error


def _decode_fit(arrays: dict[str, np.ndarray], text: str, format_version: int) -> StoredFit:
    record = parse_record(text, format_version)
    definition, sampling = decode_model(record["model"]), decode_sampling(record["sampling"])
    settings = sampling.settings
    draws = {name: arrays[record["draw_paths"][name]] for name in definition.parameters}
    for name, parameter in definition.parameters.items():
        if draws[name].shape != (settings.chains, settings.draws, *parameter.shape):
            raise ValueError(f"the draws of {name} have the wrong shape")
    prefix = "sample_stats/"
    stats = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
    if stats["diverging"].shape != (settings.chains, settings.draws):
        raise ValueError("the sampler's statistics have the wrong shape")
    content = arrays.get(f"{BAYESFORM_GROUP}/rows")
    table = None if content is None else decode_rows(content)
    frame = None if table is None else table[record["model_columns"]]
    stats = migrate_sample_stats(stats, format_version, sampling.engine)
    extra_data = record["spec"].get("extra_data", {})
    for index, name in enumerate([name for name, value in extra_data.items() if isinstance(value, str)]):
        extra_data[name] = ExtraTable(
            decode_rows(arrays[f"{BAYESFORM_GROUP}/table_{index}"]), extra_data[name]
        )
    tables = select_tables(extra_data)
    if not 1 <= definition.imputation_count <= settings.chains:
        raise ValueError("imputation_count does not match the chains")
    for name in list_table_names(definition.imputation_count) if frame is not None else ():
        tables[name] = decode_rows(arrays[f"{BAYESFORM_GROUP}/table_{len(tables)}"])
    values = {field.name: getattr(definition, field.name) for field in fields(definition)}
    model = ResolvedModel(
        **values,
        spec=Spec.model_validate(record["spec"]),
        extra_tables=tables,
        frame=frame,
        table=table,
    )
    compare: CallComparer = partial(compare_calls, calls=record["function_calls"])
    if format_version == 1 and record["functions"]:
        observed = next((arrays[name] for name in arrays if name.startswith("observed_data/")), None)
        compare = partial(compare_format_1_calls, structure=json.loads(text)["structure"], observed=observed)
    return StoredFit(model, Trace(draws, stats), sampling, record, compare)
