"""Rows that hold more than numbers: bags of tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray, Tensor


class Field(NamedTuple):
    """A range of the token matrix's columns, which comes from one column of a table."""

    kind: str  # "id" (at most one token a row), "tags", "text", or "words" that X had as columns
    n_tokens: int


@dataclass(frozen=True, eq=False)
class Inputs:
    """Dense rows with their tokens. It travels as the matrix of its numbers would.

    A token's value is its weight in its bag. An empty bag stands for "unknown".
    """

    numbers: Tensor  # (rows, inputs), dense; there may be no inputs
    tokens: Matrix = None  # CSR, (rows, the tokens of all fields end to end)
    fields: tuple[Field, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """That of the numbers."""
        return self.numbers.shape

    @property
    def dtype(self) -> np.dtype:
        """That of all parts."""
        return self.numbers.dtype

    @property
    def parts(self) -> dict[str, Any]:
        """The arrays that are present, by name."""
        parts = {"numbers": self.numbers, "tokens": self.tokens}
        return {name: part for name, part in parts.items() if part is not None}

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Inputs":
        """Some rows, by a slice, an array of indices or a mask."""
        return replace(self, **{name: part[rows] for name, part in self.parts.items()})

    def astype(self, dtype: Any, copy: bool = True) -> "Inputs":
        """The same rows in another dtype."""
        parts = {name: part.astype(dtype, copy=copy) for name, part in self.parts.items()}
        return replace(self, **parts)


def numbers_of(X: Matrix) -> Matrix:
    """The matrix that the first layer reads."""
    return X.numbers if isinstance(X, Inputs) else X


def with_numbers(X: Matrix, numbers: Matrix) -> Matrix:
    """Other numbers beside the same tokens, if X has any."""
    return replace(X, numbers=numbers) if isinstance(X, Inputs) else numbers


def take_columns(X: Matrix, columns: NDArray | None) -> Matrix:
    """Some of the numbers of dense rows, beside the same tokens. None stands for all."""
    return X if columns is None else with_numbers(X, numbers_of(X).take(columns, axis=1))


def as_dense(X: Matrix) -> Matrix:
    """Sparse rows as an array, and any others as they are."""
    return X.toarray() if scipy.sparse.issparse(X) else X


def stack_rows(chunks: Sequence[Matrix]) -> Matrix:
    """Dense rows, sparse rows or `Inputs`, one below the other, in the format of the first."""
    first = chunks[0]
    if isinstance(first, Inputs):
        parts = {name: stack_rows([c.parts[name] for c in chunks]) for name in first.parts}
        return replace(first, **parts)
    if scipy.sparse.issparse(first):
        return scipy.sparse.vstack([scipy.sparse.csr_array(c) for c in chunks], format="csr")
    return np.concatenate(chunks)
