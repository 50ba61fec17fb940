"""What makes a network estimator a classifier."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from skmlp._base.checks import check_real
from skmlp._base.typing import NDArray, Table
from skmlp._base.warn import warn
from skmlp._data.labels import read_labels
from skmlp._data.missing import accuracy_of_known, is_incomplete, may_be_incomplete, score_known
from skmlp._estimators.base import NetworkEstimator
from skmlp._model.intervals import CAUSES
from skmlp._model.sets import Sets


class NetworkClassifier(ClassifierMixin, NetworkEstimator):
    """Binary, multiclass and multilabel classification."""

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
        predictor = self._fitted()
        target = predictor.class_target
        found = self._predict(
            X, lambda raws: target.labels(predictor.decisions(raws), self.classes_)
        )
        return scipy.sparse.csr_matrix(found) if target.form == "sparse multilabel" else found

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
        return self._typed(self._predict(X, self._fitted().predictions), X)

    def predict_set(self, X: Table, coverage: float = 0.9) -> NDArray:
        """Predict sets of classes, which hold the true one in a given share of new rows.

        A set has the most probable class, and each other whose probability reaches a threshold.
        That is calibrated on the rows that ``fit`` held out. As no set is empty, the sets of a
        model whose accuracy exceeds ``coverage`` have one class each, and cover more.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share, between 0 and 1. It holds over all rows, and not for each class. It needs
            coverage / (1 - coverage) held-out rows. With fewer there is a warning.

        Returns
        -------
        sets : ndarray of bool, of shape (n_samples, n_classes)
            Ordered as ``classes_``.

        Raises
        ------
        ValueError
            For multilabel targets, if no rows were held out, or if the model has been trained
            further since.
        """
        predictor = self._fitted()
        coverage = check_real("coverage", coverage, 0, 1, "()")
        if predictor.target.task == "multilabel":
            raise ValueError("predict_set needs one label for each row, but y was multilabel.")
        if isinstance(sets := predictor.intervals, str):
            raise ValueError(f"predict_set needs the errors of held-out rows, but {CAUSES[sets]}.")
        assert isinstance(sets, Sets)
        if sets.n_rows < (needed := coverage / (1 - coverage) - 1e-6):
            warn(
                f"coverage={coverage} takes {math.ceil(needed)} held-out rows, and this model had "
                "fewer. The threshold is extrapolated, and the sets may cover less."
            )
        return sets.members(self._predict(X, predictor.predictions), coverage)

    def predict_log_proba(self, X: Table) -> NDArray:
        """Predict the logarithms of the probabilities. They stay finite where those round to 0.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        predictor = self._fitted()

        def logarithms(raws: list[NDArray]) -> NDArray:
            # Where it can be, it is the very logarithm of predict_proba, so that both tie alike.
            mean = predictor.predictions(raws)
            return np.log(mean, out=predictor.log_probabilities(raws), where=mean > 1e-300)

        return self._typed(self._predict(X, logarithms), X)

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
        scores = self._typed(self._predict(X, self._fitted().decisions), X)
        return scores[:, 0] if self._predictor.target.task == "binary" else scores

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy: for multilabel targets, the share of rows with no wrong label.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            With several columns, a cell that is NaN is left out.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        if may_be_incomplete(y) and is_incomplete(y := read_labels(y, "y")):
            return score_known(accuracy_of_known, y, self.predict(X), sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
