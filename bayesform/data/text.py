"""Vectorized operations on columns of text cells."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesform.data.levels import PADDING

type Cells = pa.Array | pa.ChunkedArray

PREVIEW_ROWS = 200


def match_all(cells: Cells, pattern: str) -> bool:
    """Whether all non-null cells match `pattern`. The first rows usually decide it."""
    parts = (cells.slice(0, PREVIEW_ROWS), cells.slice(PREVIEW_ROWS))
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)


def find_match(cells: Cells, pattern: str) -> int | None:
    """The index of the first cell that matches `pattern`."""
    for part in (cells.slice(0, PREVIEW_ROWS), cells)[: 1 + (len(cells) > PREVIEW_ROWS)]:
        if (mask := match_cells(part, pattern)).any():
            return int(mask.argmax())
    return None


def match_any(cells: Cells, pattern: str) -> bool:
    return find_match(cells, pattern) is not None


def match_cells(cells: Cells, pattern: str) -> np.ndarray:
    return convert_to_mask(pc.match_substring_regex(cells, pattern))


def convert_to_mask(flags: Cells, *, null: bool = False) -> np.ndarray:
    """Arrow booleans as NumPy's, with `null` in place of nulls."""
    return flags.fill_null(null).to_numpy(zero_copy_only=False)


def mask_values(cells: Cells, values: Sequence[str]) -> Cells:
    """The cells with `values` replaced by nulls."""
    is_listed = pc.is_in(cells, pa.array(values, cells.type))
    return pc.if_else(is_listed, None, cells) if pc.any(is_listed).as_py() else cells


def trim_cells(cells: Cells) -> Cells:
    return pc.utf8_trim(cells, PADDING)


def may_contain_letters(cells: Cells) -> bool:
    """False only if no byte sorts after the digits. This is much quicker than a pattern."""
    buffers = (
        chunk.buffers()[2] for chunk in (cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells])
    )
    return any(np.frombuffer(buffer, np.uint8).max(initial=0) > ord("9") for buffer in buffers if buffer)


def find_cells_outside(cells: Cells, lower: str, upper: str) -> np.ndarray:
    """The indices of the cells that sort before `lower`, or from `upper` on."""
    return np.flatnonzero(convert_to_mask(pc.or_(pc.less(cells, lower), pc.greater_equal(cells, upper))))
