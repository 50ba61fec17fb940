"""Invertible scaling of numeric columns."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlp._base.checks import check_choice, check_flag
from skmlp._base.public import public
from skmlp._base.weights import shard_weights
from skmlp.preprocessing._base import SummaryTransformer, check_dtype
from skmlp.preprocessing._encoders.summary import Summary, merge_summaries, summarize_numbers
from skmlp.preprocessing._formulas import representable, standardize
from skmlp.preprocessing._input.cells import NUMBER, describe_kinds
from skmlp.preprocessing._input.column_names import require_rows, set_columns, table_shape
from skmlp.preprocessing._input.containers import as_table
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._sparse import compress, divide_columns, with_values


def _refuse_unless_numbers(table: TableReader, kinds: np.ndarray, has_missing: np.ndarray) -> None:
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
    if has_missing.any():
        raise _missing_error(table, int(has_missing.argmax()))


def _missing_error(table: TableReader, column: int) -> ValueError:
    return table.error(
        column, "contains NaN or another missing value, which AffineScaler does not accept."
    )


def _read_complete(table: TableReader, rows: slice) -> np.ndarray:
    values, kinds = table.numbers(rows, np.arange(table.n_columns))
    _refuse_unless_numbers(table, kinds, np.isnan(values).any(axis=0))
    return values


#: An outlier is this many times further from the median than all but a few others.
_OUTLIER_GAP = 50
_MOST_OUTLIERS, _ROWS_PER_OUTLIER = 10, 50


def _inlier_range(values: np.ndarray) -> tuple[float, float]:
    """The range of the ordinary values if a few lie far beyond it, and else all numbers.

    A heavy tail thins out gradually, so it has no such gap.
    """
    n_few = min(_MOST_OUTLIERS, len(values) // _ROWS_PER_OUTLIER)
    if not n_few:
        return -np.inf, np.inf
    distances = np.abs(values / 2 - np.median(values / 2))
    largest = np.sort(np.partition(distances, -n_few - 1)[-n_few - 1 :])
    gaps = np.flatnonzero(largest[1:] / _OUTLIER_GAP > largest[:-1])
    # Where nearly all values are equal, the few others are all there is to learn.
    if not (len(gaps) and largest[0] > 0):
        return -np.inf, np.inf
    ordinary = values[distances <= largest[gaps[0]]]
    return ordinary.min(), ordinary.max()


@public("skmlp.preprocessing")
class AffineScaler(SummaryTransformer):
    """Scale numeric columns as ``(x - offset_) / scale_``.

    Arithmetic is float64, in chunks of rows, and safe at magnitudes such as 1e200 and 1e-200.
    Missing values, infinity and text are refused. A constant column is shifted to zero. It is
    what the estimators' ``"standard"`` and ``"minmax"``, and their default ``target_transformer``,
    stand for.

    Parameters
    ----------
    method : {"standard", "minmax", "mean"}, default="standard"
        ``"standard"`` gives mean 0 and variance 1, and ``"minmax"`` the range [-1, 1]. ``"mean"``
        only divides by the magnitude of the mean, which keeps positive targets positive. Under
        any method, sparse input is only divided by each column's largest magnitude.
    cut_wild : bool, default=False
        Look for outliers in `fit`: at most 10, and at most 2% of the rows, that are 50 times
        further from the median than any other. If a column has some, warn, and from then on clip it
        to the range of its other values. Sparse input is not searched.
    dtype : {"float64", "float32"}, default="float64"
        The dtype of `transform`'s result. `inverse_transform` always returns float64.

    Attributes
    ----------
    offset_ : ndarray of shape (n_features_in_,)
        What is subtracted from each column.
    scale_ : ndarray of shape (n_features_in_,)
        What each column is then divided by; always positive.
    limits_ : ndarray of shape (2, n_features_in_) or None
        The range to which each column is clipped first, if `cut_wild` found anything.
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

    offset_: np.ndarray
    scale_: np.ndarray
    limits_: np.ndarray | None

    def __init__(
        self, method: str = "standard", *, cut_wild: bool = False, dtype: Any = "float64"
    ) -> None:
        self.method = method
        self.cut_wild = cut_wild
        self.dtype = dtype

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the offsets and scales.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a list of rows, a sparse matrix, or a pandas or polars data frame.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Rows of weight zero are left out.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        search = check_flag("cut_wild", self.cut_wild)
        require_rows(X := as_table(X))
        self._fit_summaries([self._summarize(X, y, sample_weight)])
        if search and not self._is_sparse:
            self._clip_outliers(
                _read_complete(table := TableReader(X), slice(0, table.n_rows)), sample_weight
            )
        return self

    def _clip_outliers(self, values: np.ndarray, sample_weight: Any) -> None:
        counted = values[shard_weights(sample_weight, len(values)) > 0]
        limits = np.array([_inlier_range(column[~np.isnan(column)]) for column in counted.T]).T
        if np.isinf(limits).all():
            return
        values = np.clip(values, *limits)
        clipped = fit_known(AffineScaler(self.method), values, sample_weight)
        self.offset_, self.scale_, self.limits_ = clipped.offset_, clipped.scale_, limits
        for column in np.flatnonzero(np.isfinite(limits[0])):
            low, high = limits[:, column]
            outliers = counted[(counted[:, column] < low) | (counted[:, column] > high), column]
            warnings.warn(
                f"Column {column} of the values to scale has {len(outliers)} far outside the range "
                f"of all others, {low:g} to {high:g}, such as {outliers[0]:g}. They were cut to "
                "that range. If they are real targets, pass target_transformer='standard' to keep "
                "them.",
                UserWarning,
                stacklevel=3,
            )

    def _summarize(self, X: Any, y: Any = None, sample_weight: Any = None) -> Summary:
        table = TableReader(X, allow_no_rows=True)
        weights = shard_weights(sample_weight, table.n_rows)
        summary = summarize_numbers(table, weights, np.zeros(table.n_columns, bool), 0, seed=0)
        _refuse_unless_numbers(table, summary.kinds, summary.has_missing)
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
        self.limits_ = None
        self._dtype, self._is_sparse = dtype, summary.is_sparse
        set_columns(self, len(zero), summary.names, summary.header.labels)
        return self

    def _transform_checked(self, X: Any) -> Any:
        table = TableReader(X)
        if self._is_sparse:
            return self._transform_to_sparse(table)
        output = np.empty((table.n_rows, table.n_columns), self._dtype)
        for rows in table.chunks(table.n_columns):
            values = _read_complete(table, rows)
            values = values if self.limits_ is None else np.clip(values, *self.limits_)
            values = standardize(values, self.offset_, self.scale_)
            output[rows] = representable(values, self._dtype)
        return output

    def _transform_to_sparse(self, table: TableReader) -> Any:
        matrix = compress(table, _read_complete)
        missing = np.isnan(matrix.data)
        if missing.any():
            raise _missing_error(table, matrix.indices[missing.argmax()])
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

    def _derivative(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slopes = np.broadcast_to(1 / self.scale_, table_shape(X))
        if self.limits_ is not None:
            values = _read_complete(TableReader(X), slice(0, len(slopes)))
            slopes = slopes * (values == np.clip(values, *self.limits_))
        return np.arange(len(self.scale_)), np.arange(len(self.scale_)), slopes


def fit_known(scaler: AffineScaler, values: np.ndarray, sample_weight: Any) -> AffineScaler:
    """Fit a scaler on the cells that are not NaN: for targets of which some are missing."""
    weights, declared = shard_weights(sample_weight, len(values)), np.zeros(values.shape[1], bool)
    scaler._fit_summaries([summarize_numbers(TableReader(values), weights, declared, 0, seed=0)])
    if check_flag("cut_wild", scaler.cut_wild):
        scaler._clip_outliers(values, sample_weight)
    return scaler
