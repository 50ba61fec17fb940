"""Invertible scaling of numeric columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlp._checks import check_choice
from skmlp._public import public
from skmlp.preprocessing._base import SummaryTransformer, check_dtype
from skmlp.preprocessing._cells import NUMBER, describe_kinds
from skmlp.preprocessing._formulas import representable, standardize
from skmlp.preprocessing._moments import read_weights
from skmlp.preprocessing._readers import Table
from skmlp.preprocessing._sparse import compress, divide_columns, with_values
from skmlp.preprocessing._summary import Summary, merge_summaries, summarize_numbers
from skmlp.preprocessing._tables import set_columns, table_shape


def _refuse_unless_numbers(table: Table, kinds: np.ndarray, has_gaps: np.ndarray) -> None:
    others = kinds & ~NUMBER
    if others.any():
        column = int(others.argmax())
        error = table.error(
            column,
            f"holds {describe_kinds(others[column])}, but AffineScaler takes only numbers. "
            "Convert it, or use the tabular preprocessor.",
        )
        if isinstance(table.source, np.ndarray):
            # As in scikit-learn, an object that is neither a string nor a number is a TypeError.
            try:
                table.source[:, column].astype(np.float64)
            except TypeError as cause:
                raise TypeError(f"{error} ({cause})") from None
            except ValueError:
                pass
        raise error
    if has_gaps.any():
        raise _gap_error(table, int(has_gaps.argmax()))


def _gap_error(table: Table, column: int) -> ValueError:
    return table.error(
        column, "contains NaN or another missing value, which AffineScaler does not accept."
    )


def _read_complete(table: Table, rows: slice) -> np.ndarray:
    values, kinds = table.numbers(rows, np.arange(table.n_columns))
    _refuse_unless_numbers(table, kinds, np.isnan(values).any(axis=0))
    return values


@public("skmlp.preprocessing")
class AffineScaler(SummaryTransformer):
    """Scale numeric columns as ``(x - offset_) / scale_``.

    Arithmetic is float64, in chunks of rows, and safe at magnitudes such as 1e200 and 1e-200.
    Missing values, infinity and text are refused. A constant column is shifted to zero.

    Parameters
    ----------
    method : {"standard", "minmax", "mean"}, default="standard"
        ``"standard"`` gives mean 0 and variance 1, and ``"minmax"`` the range [-1, 1]. ``"mean"``
        only divides by the magnitude of the mean, which keeps positive targets positive. Under
        any method, sparse input is only divided by each column's largest magnitude.
    dtype : {"float64", "float32"}, default="float64"
        The dtype of `transform`'s result. `inverse_transform` always returns float64.

    Attributes
    ----------
    offset_ : ndarray of shape (n_features_in_,)
        What is subtracted from each column.
    scale_ : ndarray of shape (n_features_in_,)
        What each column is then divided by; always positive.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from skmlp.preprocessing import AffineScaler
    >>> AffineScaler("minmax").fit_transform([[10], [15], [30]]).ravel().tolist()
    [-1.0, -0.5, 1.0]
    """

    def __init__(self, method: str = "standard", *, dtype: Any = "float64") -> None:
        self.method = method
        self.dtype = dtype

    def _summarize(self, X: Any, y: Any = None, sample_weight: Any = None) -> Summary:
        table = Table(X, allow_no_rows=True)
        weights = read_weights(sample_weight, table.n_rows)
        summary = summarize_numbers(table, weights, np.zeros(table.n_columns, bool), 0, seed=0)
        _refuse_unless_numbers(table, summary.kinds, summary.has_gaps)
        return summary

    def _fit_summaries(self, summaries: Sequence[Summary]) -> Self:
        method = check_choice("method", self.method, ("standard", "minmax", "mean"))
        dtype = check_dtype(self.dtype)
        summary = merge_summaries(summaries, seed=0)
        moments, zero = summary.moments, np.zeros(len(summary.kinds))
        middle = moments.low / 2 + moments.high / 2
        if summary.is_sparse:
            offset, scale = zero, moments.magnitude
        elif method == "mean":
            offset, scale = zero, np.abs(moments.mean)
        elif method == "minmax":
            offset, scale = middle, moments.half_range * moments.varies
        else:
            offset = np.where(moments.varies, moments.mean, middle)
            scale = moments.std * moments.varies
        self.offset_, self.scale_ = offset, np.where(scale > 0, scale, 1.0)
        self._dtype, self._is_sparse = dtype, summary.is_sparse
        set_columns(self, len(zero), summary.names)
        return self

    def _transform_checked(self, X: Any) -> Any:
        table = Table(X)
        if self._is_sparse:
            return self._transform_to_sparse(table)
        output = np.empty((table.n_rows, table.n_columns), self._dtype)
        for rows in table.chunks(table.n_columns):
            values = standardize(_read_complete(table, rows), self.offset_, self.scale_)
            output[rows] = representable(values, self._dtype)
        return output

    def _transform_to_sparse(self, table: Table) -> Any:
        matrix = compress(table, _read_complete)
        gaps = np.isnan(matrix.data)
        if gaps.any():
            raise _gap_error(table, matrix.indices[gaps.argmax()])
        return divide_columns(matrix, self.scale_, self._dtype)

    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Scaled rows.

        Returns
        -------
        ndarray or CSR matrix of shape (n_samples, n_features)
            The rows in their own units, as float64. Sparse rows stay sparse if the scaler was
            fitted on sparse input.
        """
        self._check_fitted()
        n_columns = table_shape(X)[1]
        if n_columns != len(self.scale_):
            raise ValueError(
                f"X has {n_columns} features, but AffineScaler is expecting {len(self.scale_)} "
                "features as input."
            )
        if sparse.issparse(X):
            if self._is_sparse:
                matrix = X.tocsr()
                return with_values(matrix, matrix.data * self.scale_[matrix.indices])
            X = X.toarray()
        values = np.asarray(X, dtype=np.float64) * self.scale_
        values += self.offset_
        return values

    def _derivative(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(self.scale_)), np.broadcast_to(1 / self.scale_, table_shape(X))
