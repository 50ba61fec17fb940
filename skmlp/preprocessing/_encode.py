"""Apply fitted encoders to a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skmlp._network.inputs import Field, Inputs
from skmlp.preprocessing._encoders import Categories, Numbers, SparseNumbers
from skmlp.preprocessing._encoders.base import Chunk, Encoder
from skmlp.preprocessing._input.reader import TableReader


def blocks(encoders: Sequence[Encoder]) -> list[tuple[Encoder, slice]]:
    """Pair each encoder with its place among the outputs."""
    stop = 0
    return [(e, slice(stop, stop := stop + len(e.sources))) for e in encoders]


def encode(
    encoders: Sequence[Encoder], table: TableReader, dtype: str, *, new: bool = False
) -> Any:
    """Return the network's inputs: a matrix, or `Inputs` if there are tokens.

    Where the encoders make no numbers, there is one column of zeros. `new` rows are reviewed.
    """
    if encoders[0].output == "sparse":
        return encoders[0].encode(table)
    places = blocks(encoders)
    output = np.zeros((table.n_rows, places[-1][1].stop or 1), dtype)
    fields, bags = token_fields(encoders), []
    for span in table.chunks(32 * len(fields) + table.n_columns):
        rows = Chunk(table, span)
        for encoder, block in places:
            encoder.read(rows)
            encoder.transform(rows, output[span, block])
            if new and span.start == 0:
                encoder.review(rows)
        if fields:
            bags.append(_joined(sparse.hstack, rows.bags).astype(dtype))
    if not fields:
        return output
    empty = sparse.csr_matrix((0, sum(field.n_tokens for field in fields)), dtype=dtype)
    return Inputs(output, _joined(sparse.vstack, bags or [empty]), fields)


def with_numbers(inputs: Any, numbers: np.ndarray) -> Any:
    """Return what `encode` gave, with other numbers beside the same tokens."""
    return replace(inputs, numbers=numbers) if isinstance(inputs, Inputs) else numbers


def token_fields(encoders: Sequence[Encoder]) -> tuple[Field, ...]:
    """Describe the bags that these encoders make."""
    return tuple(field for encoder in encoders for _, field in encoder.fields())


def _joined(stack: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else stack(parts, format="csr")


def read_rows(encoders: Sequence[Encoder], table: TableReader) -> Chunk:
    """Read the numbers and the levels of a whole table."""
    widths = {type(encoder): len(encoder.columns) for encoder in encoders}
    whole = Chunk(table, slice(0, table.n_rows))
    whole.numbers = np.empty((table.n_rows, widths.get(Numbers, 0)))
    whole.levels = np.empty((widths.get(Categories, 0), table.n_rows), np.int32)
    for span in table.chunks(table.n_columns):
        rows = whole.take(span)
        for encoder in encoders:
            if type(encoder) in (Numbers, Categories):
                encoder.read(rows)
        whole.numbers[span], whole.levels[:, span] = rows.numbers, rows.levels
    return whole


def terms(encoders: Sequence[Encoder]) -> tuple[np.ndarray, np.ndarray]:
    """Pair the outputs with the input columns that they depend on."""
    parts = [(*encoder.terms(), block.start) for encoder, block in blocks(encoders)]
    return np.hstack([o + start for o, _, start in parts]), np.hstack([s for _, s, _ in parts])


def slopes(encoders: Sequence[Encoder], table: TableReader) -> np.ndarray:
    """Differentiate each of the `terms`."""
    ends = np.cumsum([0, *(len(encoder.terms()[0]) for encoder in encoders)])
    first = encoders[0]
    if isinstance(first, SparseNumbers) and first.limit is None and sparse.issparse(table.source):
        return np.broadcast_to(1 / first.scale, (table.n_rows, ends[-1]))
    result = np.zeros((table.n_rows, ends[-1]))
    for span in table.chunks(table.n_columns):
        rows = Chunk(table, span)
        for k, encoder in enumerate(encoders):
            encoder.read(rows)
            encoder.derivative(rows, result[span, ends[k] : ends[k + 1]])
    return result
