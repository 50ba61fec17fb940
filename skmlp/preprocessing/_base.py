"""What the two transformers share: scikit-learn's protocol and the saved format's version."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmlp._base.checks import check_choice
from skmlp._base.plain import FORMAT_VERSION, check_version
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._network.inputs import numbers_of
from skmlp.preprocessing._input.column_names import check_columns
from skmlp.preprocessing._input.containers import as_table


def check_dtype(dtype: Any, other: str = "") -> str:
    """Return "float32" or "float64", from that name or from NumPy's type."""
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    return check_choice("dtype", name, ("float32", "float64"), other)


class SummaryTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """A transformer that is fitted from summaries of shards of rows, as `_joint_fit.py` shows."""

    dtype: Any

    @abstractmethod
    def _transform_checked(self, X: Any) -> Any:
        """Transform a table that has passed `check_columns`, ignoring `set_output`."""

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
        return self._as_fitted(numbers_of(self._transform_checked(X)))

    def _as_fitted(self, numbers: Matrix) -> Matrix:
        """The outputs in the kind of container that `fit` got."""
        return numbers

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


def transform_checked(transformer: SummaryTransformer, X: Table) -> Matrix:
    """A network's inputs, tokens included, for a table whose columns have been checked."""
    return transformer._transform_checked(X)


def derivative(transformer: SummaryTransformer, X: Table) -> tuple[NDArray, NDArray, NDArray]:
    """Differentiate `transform_checked`, as `SummaryTransformer._derivative` describes."""
    return transformer._derivative(X)
