"""Which row each row of a table was made from, by copying or by interpolation."""

import numpy as np
from scipy import sparse

from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._network.inputs import Inputs, numbers_of
from skmlp.preprocessing._encoders import Categories, Numbers
from skmlp.preprocessing._encoders.levels import table_levels
from skmlp.preprocessing._fold_encoding.duplicates import InputBlock, original_rows
from skmlp.preprocessing._fold_encoding.interpolation import nearest_real_rows
from skmlp.preprocessing._input.indexing import take_rows
from skmlp.preprocessing._table_encoder import TableEncoder


def find_originals(
    encoder: TableEncoder | None, X: Table, inputs: Matrix, y: NDArray, has_classes: bool
) -> NDArray | None:
    """Return each row's original, which may be itself; None if all rows are originals.

    ``inputs`` is what the encoder, or any other preprocessor, has made of X. Classes count from 0.
    """
    originals, own = original_rows(_blocks(encoder, X, inputs), y, has_classes), np.arange(len(y))
    if has_classes:
        rows, nearest = np.flatnonzero(originals == own), own.copy()
        nearest[rows] = _nearest_real_rows(encoder, X, inputs, rows, y[rows].astype(np.intp))
        originals = nearest[originals]
    return None if np.array_equal(originals, own) else originals


def _blocks(encoder: TableEncoder | None, X: Table, inputs: Matrix) -> list[InputBlock]:
    numbers = numbers_of(inputs)
    if encoder is None:
        return [InputBlock(numbers, np.arange(numbers.shape[1]))]
    sources = encoder.sources.copy()
    blocks = [InputBlock(numbers, sources)]
    if isinstance(inputs, Inputs):
        n_tokens = [field.n_tokens for field in encoder.fields]
        blocks.append(InputBlock(inputs.tokens, encoder.token_sources.repeat(n_tokens)))
    found = encoder.find(Categories)
    # Cross-fitting has given equal rows different means, so the levels stand in for those.
    if found and (wide := [c for c in found[0].categories if c["wide"]]):
        reader, columns = encoder.reader(X), np.array([c["column"] for c in wide])
        sources[found[1]][np.isin(found[0].sources, columns)] = -1
        blocks.append(InputBlock(np.column_stack([table_levels(c, reader) for c in wide]), columns))
    return blocks


def _nearest_real_rows(
    encoder: TableEncoder | None, X: Table, inputs: Matrix, rows: NDArray, classes: NDArray
) -> NDArray:
    matrix = numbers_of(inputs)
    if encoder is None or sparse.issparse(matrix):
        width = matrix.size // matrix.shape[0] + 1
        return nearest_real_rows(matrix.__getitem__, rows, classes, width)

    def read(chosen: NDArray) -> NDArray:
        """Clipping has bent the lines in the inputs."""
        return encoder.read_whole(encoder.reader(take_rows(X, chosen))).numbers

    found = encoder.find(Numbers)
    return nearest_real_rows(read, rows, classes, len(found[0].columns) if found else 0)
