"""What the two transformers share: scikit-learn's protocol and the saved format's version."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmlp._base.checks import check_choice
from skmlp._base.plain import FORMAT_VERSION, check_version
from skmlp._network.inputs import numbers_of
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._input.column_names import check_columns, table_shape
from skmlp.preprocessing._input.containers import as_table


def check_dtype(dtype: Any, other: str = "") -> str:
    """Return "float32" or "float64", from that name or from NumPy's type."""
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    return check_choice("dtype", name, ("float32", "float64"), other)


class SummaryTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """A transformer that is fitted from summaries of shards of rows.

    To fit over several machines, each calls `_summarize` on its own rows, all gather the results
    in one order, and each calls `_fit_summaries`. `fit` is the case of a single shard.
    """

    dtype: Any

    @abstractmethod
    def _summarize(self, X: Any, y: Any = None, sample_weight: Any = None) -> Summary:
        """Describe a shard, which may have no rows, in a picklable form. Nothing is stored."""

    @abstractmethod
    def _fit_summaries(self, summaries: Sequence[Summary]) -> Self:
        """Fit from the summaries of all shards."""

    @abstractmethod
    def _transform_checked(self, X: Any, cache: dict[Any, Any] | None = None) -> Any:
        """Transform a table that has passed `check_columns`, ignoring `set_output`.

        Transformers that are given one `cache` for one table may leave shared work there.
        """

    @abstractmethod
    def _derivative(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Differentiate `_transform_checked`.

        Returns
        -------
        outputs, sources : ndarray of shape (n_terms,)
            Each output, paired with each input column that it depends on.
        slopes : ndarray of shape (n_samples, n_terms)
            The output's derivative by that column, in its own units (seconds, for dates and
            durations): NaN for categories and missing cells, 0 for indicators. It may be read-only.
        """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the transformation.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a list of rows, a sparse matrix, or a pandas or polars data frame.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets, which only target encoding uses.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Rows of weight zero are left out.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        X = as_table(X)
        if table_shape(X)[0] == 0:
            raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
        return self._fit_summaries([self._summarize(X, y, sample_weight)])

    def transform(self, X: Any) -> Any:
        """Transform rows, each independently of the others.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray or CSR matrix of shape (n_samples, n_features_out)
            Sparse if and only if the transformer was fitted on sparse input.
        """
        self._check_fitted()
        X = as_table(X, vars(self))
        check_columns(self, X)
        return numbers_of(self._transform_checked(X))

    def _check_fitted(self) -> None:
        # check_is_fitted alone builds the tags, which costs as much as transforming a row.
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        is_single = self.dtype in ("float32", np.float32)
        tags.transformer_tags.preserves_dtype = ["float32" if is_single else "float64"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format_version": FORMAT_VERSION}
        if "feature_names_in_" in state:
            state["feature_names_in_"] = state["feature_names_in_"].tolist()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_version(state.pop("_format_version", None), type(self).__name__)
        # The format is ours, so another version of scikit-learn is no cause for a warning.
        state.pop("_sklearn_version", None)
        if "feature_names_in_" in state:
            state["feature_names_in_"] = np.array(state["feature_names_in_"], dtype=object)
        self.__dict__.update(state)
