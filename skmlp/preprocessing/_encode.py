"""Apply fitted encoders to a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skmlp.preprocessing._encoders.base import Encoder, Rows
from skmlp.preprocessing._encoders.sparse import SparseNumbers
from skmlp.preprocessing._readers import Table


def blocks(encoders: Sequence[Encoder]) -> list[tuple[Encoder, slice]]:
    """Pair each encoder with its place among the outputs."""
    stop = 0
    return [(e, slice(stop, stop := stop + len(e.sources))) for e in encoders]


def encode(encoders: Sequence[Encoder], table: Table, dtype: str) -> Any:
    """Return the network's inputs. Where the encoders make none, that is one column of zeros."""
    if encoders[0].output == "sparse":
        return encoders[0].encode(table)
    places = blocks(encoders)
    output = np.zeros((table.n_rows, places[-1][1].stop or 1), dtype)
    for span in table.chunks(table.n_columns):
        rows = Rows(table, span)
        for encoder, block in places:
            encoder.transform(rows, output[span, block])
    return output


def slopes(encoders: Sequence[Encoder], table: Table) -> np.ndarray:
    """Differentiate each output by the input column that it comes from."""
    places = blocks(encoders)
    shape = table.n_rows, places[-1][1].stop or 1
    if isinstance(encoders[0], SparseNumbers) and sparse.issparse(table.source):
        return np.broadcast_to(1 / encoders[0].scale, shape)
    result = np.zeros(shape)
    for span in table.chunks(table.n_columns):
        rows = Rows(table, span)
        for encoder, block in places:
            encoder.transform(rows, np.zeros_like(result[span, block]))  # This reads the cells.
            encoder.derivative(rows, result[span, block])
    return result
