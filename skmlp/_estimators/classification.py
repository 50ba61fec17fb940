"""What makes a network estimator a classifier."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit, log_expit, logit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from skmlp._base.typing import NDArray, Table
from skmlp._engine.settings import LossSettings
from skmlp._estimators import labels
from skmlp._estimators.auto import Facts
from skmlp._estimators.base import NetworkEstimator
from skmlp._estimators.session import Session


class NetworkClassifier(ClassifierMixin, NetworkEstimator):
    """Binary, multiclass and multilabel classification."""

    _own_scoring = "accuracy"

    classes_: NDArray
    class_weight_: NDArray | None
    _target_form: str  # "labels", "multilabel" or "sparse multilabel"

    @property
    def _task(self) -> str:
        if self._target_form != "labels":
            return "multilabel"
        return "multiclass" if len(self.classes_) > 2 else "binary"

    def _read_targets(self, y: Any, argument: str) -> NDArray:
        return labels.read_labels(y, argument)

    def _fit_targets(
        self, y: NDArray, weights: NDArray | None, params: Mapping[str, Any], session: Session
    ) -> None:
        listed = session.arguments.get("classes")
        if listed is not None and y.ndim == 1:
            listed = np.unique(labels.read_labels(listed, "classes"))
        if not session.continuing:
            if listed is None and session.incremental and y.ndim == 1:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._learn_classes(y, listed, scipy.sparse.issparse(session.arguments["y"]))
        elif listed is not None and y.ndim == 1 and not np.array_equal(listed, self.classes_):
            raise ValueError(
                f"classes={listed.tolist()} is not the same as on the last call to partial_fit, "
                f"was: {self.classes_.tolist()}."
            )
        setting = params["class_weight"]
        if setting is None:
            self.class_weight_ = None
        elif not (
            # One batch of a stream says little about the classes' shares, so the first one rules.
            session.incremental
            and session.continuing
            and isinstance(setting, str)
            and self.resolved_params_["class_weight"] == setting
        ):
            totals = self._class_totals(self._encode_targets(y, params, "y"), weights)
            self._learn_class_weights(setting, session.total(totals), session.total(len(y)))

    def _learn_classes(self, y: NDArray, listed: NDArray | None, sparse: bool) -> None:
        if y.ndim == 2:
            self.classes_ = np.arange(y.shape[1])
            self._target_form = "sparse multilabel" if sparse else "multilabel"
        else:
            self.classes_, self._target_form = np.unique(y) if listed is None else listed, "labels"
        self.n_outputs_ = 1 if self._task == "binary" else len(self.classes_)
        self.out_activation_ = "softmax" if self._task == "multiclass" else "logistic"

    def _learn_class_weights(self, setting: Any, totals: NDArray, n_rows: int) -> None:
        if self._task == "multilabel":
            self.class_weight_ = labels.label_weights(setting, totals, n_rows)
        else:
            self.class_weight_ = labels.class_weights(setting, self.classes_, totals, n_rows)

    def _class_totals(self, y: NDArray, weights: NDArray | None) -> NDArray:
        """The summed weight of each class, or of the values 0 and 1 of each label."""
        if self._task != "multilabel":
            return np.bincount(y[:, 0].astype(np.intp), weights, len(self.classes_)).astype(float)
        weights = np.ones(len(y)) if weights is None else weights
        return np.stack([np.einsum("i,ij->j", weights, y == value) for value in (0, 1)])

    def _encode_targets(self, y: NDArray, params: Mapping[str, Any], argument: str) -> NDArray:
        expected = (len(self.classes_),) if self._task == "multilabel" else ()
        if y.shape[1:] != expected:
            kind = f"{expected[0]} label columns" if expected else "one label per row"
            raise ValueError(f"{argument} has shape {y.shape}, but the model takes {kind}.")
        return y if expected else labels.class_indices(y, self.classes_, argument)[:, None]

    def _row_weights(self, y: NDArray, weights: NDArray | None) -> NDArray | None:
        if self.class_weight_ is None or self._task == "multilabel":
            return weights
        return self.class_weight_[y[:, 0]] * (1 if weights is None else weights)

    def _loss_settings(self, params: Mapping[str, Any]) -> LossSettings:
        if self._task == "multiclass":
            return LossSettings("softmax", constants=np.arange(self.n_outputs_, dtype=float))
        if self._task == "multilabel" and self.class_weight_ is not None:
            return LossSettings("logistic", constants=self.class_weight_)
        return LossSettings("logistic", constants=np.ones((2, self.n_outputs_)))

    def _baseline(self, facts: Facts) -> NDArray:
        y, weights = facts.sample.y, facts.sample.weights
        totals = self._class_totals(y, weights)
        totals += 0.5 * totals.sum(axis=0) / len(y)  # Half a row each keeps the logarithms finite.
        if self._task == "multiclass":
            return np.log(totals) - np.log(totals).mean()
        if len(self.classes_) == 1 and self._task == "binary":
            return np.zeros(1)
        return np.atleast_1d(logit(totals[1] / totals.sum(axis=0)))

    def _own_score(self, raw: NDArray, y: NDArray, weights: NDArray | None) -> float:
        right = self._labels(raw) == y
        return float(np.average(right.all(axis=1) if y.ndim == 2 else right, weights=weights))

    # From raw outputs to answers

    def _probabilities(self, raw: NDArray) -> NDArray:
        task = self._task
        if task == "multiclass":
            powers = np.exp(raw - raw.max(axis=1, keepdims=True))
            return np.divide(powers, powers.sum(axis=1, keepdims=True), out=powers)
        if task == "multilabel":
            return expit(raw)
        if len(self.classes_) == 1:
            return np.ones_like(raw)
        # One exponential gives both columns, each with all its digits.
        odds, columns = np.exp(np.minimum(raw[:, 0], 709.0)), np.empty((len(raw), 2))
        total = 1 + odds
        columns[:, 0], columns[:, 1] = 1 / total, odds / total
        return columns

    def _mean_probabilities(self, raws: list[NDArray]) -> NDArray:
        if len(raws) == 1:
            return self._probabilities(raws[0])
        return reduce(np.add, map(self._probabilities, raws)) / len(raws)

    def _log_probabilities(self, raws: list[NDArray]) -> NDArray:
        if self._task == "multiclass":
            shifted = (raw - raw.max(axis=1, keepdims=True) for raw in raws)
            return _log_mean([z - np.log(np.exp(z).sum(axis=1, keepdims=True)) for z in shifted])
        positive = _log_mean([log_expit(raw) for raw in raws])
        if self._task == "multilabel":
            return positive
        if len(self.classes_) == 1:
            return np.zeros_like(positive)
        return np.hstack([_log_mean([log_expit(-raw) for raw in raws]), positive])

    def _decisions(self, raws: list[NDArray]) -> NDArray:
        if len(raws) == 1:
            return raws[0]
        if self._task == "multiclass":
            return self._log_probabilities(raws)
        positive, negative = ([log_expit(sign * raw) for raw in raws] for sign in (1, -1))
        return _log_mean(positive) - _log_mean(negative)

    def _labels(self, decisions: NDArray) -> NDArray:
        if self._task == "multilabel":
            return (decisions > 0).astype(np.int64)
        chosen = decisions.argmax(axis=1) if self._task == "multiclass" else decisions[:, 0] > 0
        return self.classes_.take(chosen.astype(np.intp, copy=False), mode="clip")

    def predict(self, X: Table) -> Any:
        """Predict the most probable class, or for multilabel targets each label above one half.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Sparse if the multilabel y of ``fit`` was.
        """
        predicted = self._predict(X, lambda raws: self._labels(self._decisions(raws)))
        sparse = self._target_form == "sparse multilabel"
        return scipy.sparse.csr_matrix(predicted) if sparse else predicted

    def predict_proba(self, X: Table) -> NDArray:
        """Predict probabilities, averaged over the members.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Ordered as ``classes_``. For multilabel targets, that of each label.
        """
        return self._predict(X, self._mean_probabilities).astype(self._result_dtype(X), copy=False)

    def predict_log_proba(self, X: Table) -> NDArray:
        """Predict the logarithms of the probabilities. They stay finite where those round to 0.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """

        def logarithms(raws: list[NDArray]) -> NDArray:
            # Where it can be, it is the very logarithm of predict_proba, so that both tie alike.
            mean = self._mean_probabilities(raws)
            return np.log(mean, out=self._log_probabilities(raws), where=mean > 1e-300)

        return self._predict(X, logarithms).astype(self._result_dtype(X), copy=False)

    def decision_function(self, X: Table) -> NDArray:
        """Compute the network's outputs before the logistic or softmax function.

        For an ensemble it is the logarithm of the mean probability; for two classes and for
        multilabel targets, its log-odds.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        scores: NDArray = self._predict(X, self._decisions).astype(
            self._result_dtype(X), copy=False
        )
        return scores[:, 0] if self._task == "binary" else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _log_mean(logarithms: list[NDArray]) -> NDArray:
    return reduce(np.logaddexp, logarithms) - np.log(len(logarithms))
