"""The two multilayer perceptrons."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from skmlp import optimizers
from skmlp._base.public import public
from skmlp._base.typing import NDArray, Table
from skmlp._data.dataset import Arguments
from skmlp._data.missing_codes import OnlyCodesError
from skmlp._estimators import docstrings
from skmlp._estimators.base import NetworkEstimator
from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.regression import NetworkRegressor
from skmlp._fit.distilling import distill, student_parameters
from skmlp._fit.planning import layered_plan, threads_allowed
from skmlp._network.dense import DenseNetwork
from skmlp._params.fields import ClassifierParameters, MLPParameters, RegressorParameters


def _takes_batches(estimator: Any) -> bool:
    solver = estimator.solver
    solver = optimizers._BY_NAME.get(solver) if isinstance(solver, str) else solver
    if getattr(solver, "_full_batch", False):
        raise AttributeError(
            f"solver={estimator.solver!r} takes full batches, so it has no partial_fit."
        )
    return True


class BaseMLP(MLPParameters, NetworkEstimator):
    """A network estimator whose members are layered networks."""

    _plan = staticmethod(layered_plan)

    @property
    def coefs_(self) -> list[NDArray]:
        """The first member's weight matrices. Write into them or rebind them: they are live."""
        return self._fitted().voters[0].member.coefs

    @coefs_.setter
    def coefs_(self, arrays: Sequence[NDArray]) -> None:
        self._fitted().voters[0].member.coefs = arrays if isinstance(arrays, list) else list(arrays)

    @property
    def intercepts_(self) -> list[NDArray]:
        """The first member's intercepts. They are live too."""
        return self._fitted().voters[0].member.intercepts

    @intercepts_.setter
    def intercepts_(self, arrays: Sequence[NDArray]) -> None:
        self._fitted().voters[0].member.intercepts = (
            arrays if isinstance(arrays, list) else list(arrays)
        )

    @property
    def members_(self) -> list[Self]:
        """A single-member estimator for each network. They take raw X.

        Writing into their ``coefs_`` changes this model too. Rebinding or training them does not.
        """
        return [self._part(single) for single in self._fitted().singles()]

    def distill(self, X: Table) -> Self:
        """Train one small network to imitate this model, for serving.

        It learns this model's predictions for the rows of X, and for many synthetic rows that are
        made by swapping cells among them. With ``time_feature`` half of those lie in the future. A
        model that is one network already is only made `compact`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows like those that will be predicted, such as the training rows. No y is needed.

        Returns
        -------
        model : object
            A compact fitted estimator that shares nothing with this one. It keeps the constraints,
            the offset, the calibration of intervals and sets, and the background of `explain`.
        """
        X, teacher = self._checked(X)[0], self.compact()
        if len(teacher._predictor.voters) == 1:
            return teacher
        blank = teacher._with(None)
        blank.__dict__.update(student_parameters(teacher, teacher._predictor))
        n_threads = threads_allowed(self._read("n_threads", self.n_threads))
        model = distill(teacher._predictor, X, blank, blank._part, n_threads)
        return blank._with(model)

    def hidden_features(self, X: Table, layer: int = -1) -> NDArray:
        """Compute the values of one hidden layer of the first member.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        layer : int, default=-1
            The index of the hidden layer; negative ones count from the last.

        Returns
        -------
        features : ndarray of shape (n_samples, n_units)
            The values after the activation.
        """
        predictor = self._fitted()
        network = (member := predictor.voters[0].member).network
        assert isinstance(network, DenseNetwork)
        n_hidden = len(network.activations)
        if not (isinstance(layer, Integral) and -n_hidden <= layer < n_hidden):
            raise ValueError(f"layer={layer!r} is not an index into {n_hidden} hidden layers.")
        arrays = member.arrays(np.dtype(np.float64)) | network.constants

        def compute(rows: Table) -> NDArray:
            matrix = next(predictor.inputs(rows)).astype(np.float64)
            return self._typed(network.forward(np, arrays, matrix).hidden[layer], X)

        width = network.values_per_row - network.n_inputs
        return predictor.by_chunks(*self._checked(X), compute, width)


@public("skmlp")
@docstrings.filled(docstrings.CLASSIFIER, docstrings.LAYERED)
@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(ClassifierParameters, NetworkClassifier, BaseMLP):
    """Multilayer perceptron for binary, multiclass and multilabel classification.

    The tabular preset takes a raw table and chooses its own settings. The classic preset is
    scikit-learn's ``MLPClassifier``. A setting that cannot take effect gives a warning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmlp import MLPClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> MLPClassifier(random_state=0).fit(X, y).predict(X[[0, -1]])
    array([0, 2])
    """

    @available_if(_takes_batches)
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train every member for one epoch on these rows, continuing from the last call or ``fit``.

        Nothing is held out. The first call settles each column's kind and the ``"auto"`` values.
        Unless ``fit`` came first, the scaling adapts as rows arrive, and there is no target
        encoding.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
        sample_weight : array-like of shape (n_samples,), default=None
        classes : array-like of shape (n_classes,), default=None
            Every class of the whole stream. The first call needs it, unless y is multilabel.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        arguments = Arguments(X, y, sample_weight, classes=classes)
        return self._fit(self._call(arguments, incremental=True))


@public("skmlp")
@docstrings.filled(docstrings.REGRESSOR, docstrings.LAYERED)
@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorParameters, NetworkRegressor, BaseMLP):
    """Multilayer perceptron for regression of one or several targets.

    The tabular preset takes a raw table and chooses its own settings. The classic preset is
    scikit-learn's ``MLPRegressor``. A setting that cannot take effect gives a warning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skmlp import MLPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> MLPRegressor(random_state=0).fit(X, y).predict(X[:3]).shape
    (3,)
    """

    @available_if(_takes_batches)
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Train every member for one epoch on these rows, continuing from the last call or ``fit``.

        Nothing is held out. The first call settles each column's kind and the ``"auto"`` values.
        Unless ``fit`` came first, the scaling adapts as rows arrive, and there is no target
        encoding.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with suppress(OnlyCodesError):  # A warning has said so.
            self._fit(self._call(Arguments(X, y, sample_weight), incremental=True))
        return self
