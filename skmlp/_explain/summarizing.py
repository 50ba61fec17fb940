"""Summarize the training rows for `explain`, in a way that keeps none of them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._data import inputs, shards
from skmlp._data.dataset import Dataset
from skmlp._model.background import (
    AnyBackground,
    Background,
    PostponedBackground,
    SparseBackground,
    as_object,
)
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Categories
from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.vocabulary import Vocabulary
from skmlp.preprocessing._input.cells import MISSING, MISSING_CELL, TEXT, level_name
from skmlp.preprocessing._input.parsers import Vector, parsed_with_levels
from skmlp.preprocessing._input.reader import TableReader

#: Several float64 copies are made of the sample, so that of a wide table has fewer rows.
_SAMPLE_ROWS, _SAMPLE_CELLS = 1024, 2**15
#: A summary has between these many rows, and within them about this many cells.
_FEWEST, _MOST, _CELLS = 32, 128, 2**14
#: The sampled rows that make up one draw.
_ROWS_IN_A_DRAW = 8


class _Sample(NamedTuple):
    """Some rows, in a form that is the same for all containers."""

    numbers: NDArray
    kinds: NDArray
    coded: dict[int, tuple[list[Any], NDArray]]  # distinct cells, and each row's place among them
    vectors: dict[int, NDArray]


def summarize(
    dataset: Dataset, y: NDArray, preprocessor: Any, n_inputs: int
) -> AnyBackground | None:
    """None where only a user's preprocessor can read the rows. All ranks get the same result.

    ``y`` is the first encoded target, and ``n_inputs`` the width of the encoded rows.
    """
    local = shards.local(dataset.X)
    is_sparse, size = scipy.sparse.issparse(local), _SAMPLE_ROWS
    if is_sparse:
        size = int(np.clip(_CELLS * dataset.X.shape[0] // max(dataset.X.nnz, 1), _FEWEST, size))
    else:
        n_columns = getattr(preprocessor, "n_features_in_", n_inputs)
        size = min(max(_SAMPLE_CELLS // n_columns, _MOST), size)
    drawn = _draw(len(dataset.y), dataset.weights, size)
    X = shards.take(dataset.X, drawn if dataset.kept is None else dataset.kept[drawn])
    if is_sparse:
        return _of_sparse(X[np.arange(len(drawn))] if isinstance(X, shards.Sharded) else X)
    # Without a preprocessor a fit is quick, and searches make many that are never explained.
    if preprocessor is None and local is dataset.X and (table := TableReader(X)).all_numbers:
        return PostponedBackground(partial(_of_rows, table.as_array(), y[drawn], None))
    return _of_rows(X, y[drawn], preprocessor)


def _of_rows(X: Table, y: NDArray, preprocessor: Any) -> Background | None:
    if (sample := _gathered(X, preprocessor)) is None:
        return None
    y, rng = np.nan_to_num(y.astype(np.float64)), np.random.default_rng(0)
    with np.errstate(all="ignore"):  # Only the order of the draws counts, whatever overflows.
        return _of_dense(sample, y, preprocessor, rng)


def _draw(n_rows: int, weights: NDArray | None, size: int) -> NDArray:
    if weights is None and n_rows <= size:
        return np.arange(n_rows)
    rng = np.random.default_rng(1)
    if weights is None:
        return rng.choice(n_rows, size, replace=False)
    running = np.cumsum(weights / weights.max())
    return running[:-1].searchsorted((np.arange(size) + rng.random(size)) * running[-1] / size)


def _of_sparse(X: Matrix) -> SparseBackground:
    entries = X.astype(np.float64).tocoo()
    entries.sum_duplicates()
    entries.eliminate_zeros()
    order = np.lexsort((entries.data, entries.col))
    return SparseBackground(X.shape[0], X.shape[1], entries.col[order], entries.data[order])


def _gathered(X: Table, preprocessor: Any) -> _Sample | None:
    """Read the sampled rows, wherever they lie."""
    try:
        sample = _read(shards.local(X), preprocessor)
    except (TypeError, ValueError):
        if preprocessor is None or type(preprocessor) in inputs.BUILT_IN:
            raise
        sample = None
    if not isinstance(X, shards.Sharded):
        return sample
    places, parts = zip(*X.collective.gather("a sample", (X.numbers, sample)), strict=True)
    if any(part is None or part.coded.keys() != parts[0].coded.keys() for part in parts):
        return None
    order = np.concatenate(places).argsort()[-X.shape[0] :]
    coded = {}
    for column in parts[0].coded:
        cells = [part.coded[column][0][code] for part in parts for code in part.coded[column][1]]
        coded[column] = cells, order
    return _Sample(
        np.vstack([part.numbers for part in parts])[order],
        np.bitwise_or.reduce([part.kinds for part in parts]),
        coded,
        {c: np.vstack([part.vectors[c] for part in parts])[order] for c in parts[0].vectors},
    )


def _read(X: Table, preprocessor: Any) -> _Sample:
    tabular = (
        isinstance(preprocessor, TabularPreprocessor) and not preprocessor.table_encoder_.layout
    )
    table = preprocessor.table_encoder_.reader(X) if tabular else TableReader(X)
    span, is_coded = slice(0, table.n_rows), np.zeros(table.n_columns, bool)
    if tabular:
        is_coded[[*_vocabularies(preprocessor)]] = True
        is_coded |= preprocessor.is_categorical_
        is_coded[[*parsed_with_levels(table.parsers)]] = False
    numbers, kinds = np.zeros((table.n_rows, table.n_columns)), np.zeros(table.n_columns, np.intp)
    others = np.flatnonzero(~is_coded)
    numbers[:, others], kinds[others] = table.numbers(span, others)
    is_coded |= kinds >= TEXT
    coded: Any = {c: table.coded(span, c) for c in np.flatnonzero(is_coded).tolist()}
    vectors = {
        column: parser.matrix(table.values(span, column).tolist())
        for column, parser in table.parsers.items()
        if isinstance(parser, Vector)
    }
    return _Sample(numbers, kinds * ~is_coded, coded, vectors)


def _of_dense(
    sample: _Sample, y: NDArray, preprocessor: Any, rng: np.random.Generator
) -> Background | None:
    """A Gaussian copula. A random sum of centred rows has their correlations, yet is no row."""
    numbers, levels = sample.numbers, {}
    for column, (cells, codes) in sample.coded.items():
        levels[column], numbers[:, column] = _in_order_of_target(cells, codes, y)
    n_rows, n_columns = numbers.shape
    size = _MOST >> min(2, (n_columns * _MOST // (2 * _CELLS)).bit_length())
    ordered = np.sort(numbers, axis=0)
    below = np.clip((np.arange(size) + 0.5) * n_rows / size - 0.5, 0, max(n_rows - 2, 0)).astype(
        int
    )
    low, high = ordered[below], ordered[np.minimum(below + 1, n_rows - 1)]
    whole = (low == np.floor(low)) & (high == np.floor(high))
    quantiles = np.where(whole, np.floor(low / 2 + high / 2), low / 2 + high / 2)
    if preprocessor is not None and type(preprocessor) not in inputs.BUILT_IN:
        # It may take such a column for codes, and refuse a value between two of them.
        may_be_codes = whole.all(axis=0) | (ordered[1:] == ordered[:-1]).any(axis=0)
        quantiles = np.where(may_be_codes, low, quantiles)

    members = rng.integers(n_rows, size=(size, _ROWS_IN_A_DRAW))
    shares = rng.standard_normal(members.shape) / np.sqrt(_ROWS_IN_A_DRAW)
    # A missing value counts as the largest value, as it does in the order of the quantiles.
    filled = np.fmin(numbers, np.fmax.reduce(quantiles))
    filled -= filled.mean(axis=0)
    draws: Any = sum(shares[:, [k]] * filled[members[:, k]] for k in range(_ROWS_IN_A_DRAW))
    ranks = draws.argsort(axis=0, kind="stable").argsort(axis=0).astype(np.uint8)

    kept = {}
    for column, cells in levels.items():
        used, places = np.unique(quantiles[:, column].astype(int), return_inverse=True)
        shown = [cells[level] for level in used.tolist()]
        if isinstance(preprocessor, TabularPreprocessor):
            kept[column] = _without_unknown(shown, column, preprocessor)
        elif (shared := _without_single(numbers[:, column], used, places)) is None:
            return None
        else:
            places = shared
            kept[column] = [cell if k in places else MISSING_CELL for k, cell in enumerate(shown)]
        quantiles[:, column] = places
    for column, matrix in sample.vectors.items():
        known = matrix == matrix
        mean = np.where(known, matrix, 0).sum(axis=0) / known.sum(axis=0)
        drawn = mean + np.einsum("dr,drc->dc", shares, np.where(known, matrix - mean, 0)[members])
        drawn[~known.any(axis=1)[members[:, 0]]] = np.nan
        kept[column] = [(MISSING, vector) for vector in drawn]
        quantiles[:, column] = ranks[:, column] = np.arange(size)
    return Background(quantiles, ranks, sample.kinds, kept)


def _in_order_of_target(cells: list[Any], codes: NDArray, y: NDArray) -> tuple[list[Any], NDArray]:
    """Number the levels by their mean target, the one order in which they matter to the model."""
    cells = [MISSING_CELL if kind == MISSING else (kind, value) for kind, value in cells]
    _, first, merged = np.unique(np.array([level_name(cell) for cell in cells], object), True, True)
    present, codes = np.unique(merged[codes], return_inverse=True)
    order = np.argsort(np.bincount(codes, y) / np.bincount(codes), kind="stable")
    return [cells[k] for k in first[present[order]].tolist()], order.argsort()[codes]


def _without_single(codes: NDArray, used: NDArray, places: NDArray) -> NDArray | None:
    """Put a neighbour in the place of a cell that only one row has. Free text leaves too few."""
    shared = np.flatnonzero(np.bincount(codes.astype(int))[used][places] > 1)
    if 2 * len(shared) < len(places):
        return None
    return places[shared[shared[:-1].searchsorted(np.arange(len(places)))]]


def _without_unknown(cells: list[Any], column: int, preprocessor: Any) -> list[Any]:
    """Keep only cells that the model holds anyway, as levels, and make up the other texts."""
    categories = [
        c
        for e in preprocessor.table_encoder_.encoders
        if type(e) is Categories
        for c in e.categories
    ]
    known = next((c["levels"] for c in categories if c["column"] == column), {})
    vocabulary = _vocabularies(preprocessor).get(column)
    stand_ins = _made_up(cells, vocabulary) if vocabulary else [MISSING_CELL] * len(cells)
    return [
        cell if cell[0] == MISSING or level_name(cell) in known else other
        for cell, other in zip(cells, stand_ins, strict=True)
    ]


def _made_up(cells: list[Any], vocabulary: Vocabulary) -> list[Any]:
    """For each text, one of known tokens: a few from each of its neighbours, whose y is alike."""
    table = np.empty((len(cells), vocabulary.column + 1), object)
    table[:, -1] = [as_object(*cell) for cell in cells]
    bags = vocabulary.bags(TableReader(table), slice(0, len(cells)))
    # A pair of words, written out, would bring both words a second time.
    tokens = [
        [
            t
            for k in sorted(row)
            if " " not in (t := vocabulary.tokens[k]) or vocabulary.form != "words"
        ]
        for row in np.split(bags.indices, bags.indptr[1:-1])
    ]
    texts, n = [], _ROWS_IN_A_DRAW
    for place in range(len(cells)):
        first = max(0, min(place - n // 2, len(cells) - n))
        parts = (tokens[(first + k) % len(cells)][(place + k) % n :: n] for k in range(n))
        texts.append((vocabulary.separator or " ").join(token for part in parts for token in part))
    return [(TEXT, text) if text else MISSING_CELL for text in texts]


def _vocabularies(preprocessor: Any) -> dict[int, Vocabulary]:
    return {
        v.column: v
        for e in preprocessor.table_encoder_.encoders
        if type(e) is Bags
        for v in e.vocabularies
    }
