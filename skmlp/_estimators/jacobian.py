"""The derivatives of a fitted model's answers by the columns of X."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit, softmax

from skmlp._base.memory import require_memory
from skmlp._base.typing import NDArray, Table, Tensor
from skmlp._estimators import inputs
from skmlp._estimators.base import NetworkEstimator
from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.regression import NetworkRegressor
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._tables import check_columns, table_shape

#: Rows in a chunk, times the values that the passes keep for each.
_CHUNK_VALUES = 2**18


class InputJacobianMixin(NetworkEstimator):
    """Gives ``input_jacobian`` to a classifier or a regressor, whatever its kind of network."""

    def input_jacobian(self, X: Table) -> NDArray:
        """Differentiate the predictions by each column of X, in X's and y's own units.

        The chain rule runs through the built-in transformers and all members. A regressor
        differentiates `predict`, and a classifier `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        jacobian : ndarray of shape (n_samples, n_outputs, n_features)
            A classifier has an output for each class or label, so two if it is binary.
            Categorical columns and missing cells are NaN. Dates and durations count in seconds.

        Raises
        ------
        ValueError
            If the preprocessor or the target transformer is not one of `skmlp.preprocessing`.
        """
        members, X = self._fitted_members(), inputs.indexable(X)
        _require_built_in("preprocessor", self.preprocessor_, inputs.BUILT_IN)
        target_transformer = getattr(self, "target_transformer_", None)
        _require_built_in("target_transformer", target_transformer, (AffineScaler,))
        check_columns(self, X)
        n_rows, n_features = table_shape(X)
        n_answers = len(self.classes_) if isinstance(self, NetworkClassifier) else self.n_outputs_
        require_memory(
            8 * n_rows * n_answers * n_features,
            f"A Jacobian of shape ({n_rows}, {n_answers}, {n_features})",
            "Pass fewer rows at a time.",
        )
        jacobian = np.zeros((n_rows, n_answers, n_features))
        width = n_features + max(member.network.values_per_row for member in members)
        for rows, part in inputs.chunks(X, n_rows, max(1, _CHUNK_VALUES // width)):
            self._add_jacobian(part, jacobian[rows])
        if isinstance(self.preprocessor_, TabularPreprocessor):
            # A column with a single category has no input that could have carried the NaN.
            jacobian[:, :, self.preprocessor_.is_categorical_] = np.nan
        return jacobian.astype(self._result_dtype(X), copy=False)

    def _add_jacobian(self, X: Table, jacobian: NDArray) -> None:
        matrix = self._fitting_format(inputs.transform(self.preprocessor_, X, self._dtype))
        matrix, n_inputs = matrix.astype(np.float64), matrix.shape[1]
        sources, slopes = np.arange(n_inputs), np.ones(())
        if self.preprocessor_ is not None:
            sources, slopes = self.preprocessor_._derivative(X)
        # Being sparse, it keeps the NaN of a category out of the other columns.
        to_columns = scipy.sparse.csr_array(
            (np.full(n_inputs, 1 / len(self._members)), (np.arange(n_inputs), sources)),
            shape=(n_inputs, jacobian.shape[2]),
        )
        for member in self._members:
            network = member.network
            arrays = member.arrays(np.dtype(np.float64)) | network.constants
            tape = network.forward(np, arrays, matrix)
            for answer, delta in enumerate(self._answer_slopes(tape.outputs)):
                by_input: Tensor = network.backward(np, arrays, tape, delta, None)
                jacobian[:, answer] += (by_input * slopes) @ to_columns

    def _answer_slopes(self, raw: NDArray) -> Iterator[NDArray]:
        """For each column of the answer, its derivative by one network's raw outputs."""
        if isinstance(self, NetworkClassifier):
            return _probability_slopes(self, raw)
        assert isinstance(self, NetworkRegressor)
        return _prediction_slopes(self, raw)


def _require_built_in(name: str, transformer: Any, known: tuple[type, ...]) -> None:
    if transformer is not None and type(transformer) not in known:
        raise ValueError(
            f"input_jacobian cannot differentiate the {name} {type(transformer).__name__}. Use "
            f"None or a built-in one, such as {name}='standard'."
        )


def _probability_slopes(classifier: NetworkClassifier, raw: NDArray) -> Iterator[NDArray]:
    outputs = np.arange(raw.shape[1])
    if classifier._task == "multiclass":
        p = softmax(raw, axis=1)
        return (p[:, k, None] * ((outputs == k) - p) for k in outputs)
    slopes = expit(raw) * expit(-raw)
    if classifier._task == "multilabel":
        return (slopes * (outputs == k) for k in outputs)
    return (sign * slopes for sign in ((-1, 1) if len(classifier.classes_) == 2 else (0,)))


def _prediction_slopes(regressor: NetworkRegressor, raw: NDArray) -> Iterator[NDArray]:
    n_levels, scaler = regressor._n_levels, regressor.target_transformer_
    scales = np.ones(regressor.n_outputs_) if scaler is None else scaler.scale_
    slopes = np.exp(raw) if regressor.out_activation_ == "exp" else 1.0
    for target, scale in enumerate(scales):
        # Quantiles are sorted before one is chosen, so its output can differ from row to row.
        first = target * n_levels
        ranked = np.argsort(scale * raw[:, first : first + n_levels], axis=1)
        chosen = first + ranked[:, regressor._middle_level, None]
        yield np.where(np.arange(raw.shape[1]) == chosen, scale * slopes, 0.0)
