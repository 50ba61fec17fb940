"""The two multilayer perceptrons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils.metaestimators import available_if

from skmlp import optimizers
from skmlp._base.public import public
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._estimators import docstrings
from skmlp._estimators.auto import Facts
from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.jacobian import InputJacobianMixin
from skmlp._estimators.parameters import MLPParameters
from skmlp._estimators.planning import dense_design, make_plan
from skmlp._estimators.regression import NetworkRegressor
from skmlp._estimators.session import Session
from skmlp._network.dense import DenseNetwork
from skmlp._training.plan import Plan
from skmlp.losses import Loss


def _takes_batches(estimator: Any) -> bool:
    solver = estimator.solver
    solver = optimizers._BY_NAME.get(solver) if isinstance(solver, str) else solver
    if getattr(solver, "_full_batch", False):
        raise AttributeError(
            f"solver={estimator.solver!r} takes full batches, so it has no partial_fit."
        )
    return True


class BaseMLP(MLPParameters, InputJacobianMixin):
    """A network estimator whose members are layered networks."""

    def _plan(
        self, params: Mapping[str, Any], facts: Facts, numeric: NDArray, weight_scale: float
    ) -> Plan:
        design = dense_design(params, facts, numeric, self._baseline(facts))
        return make_plan(params, facts, design, self._loss_settings(params), weight_scale)

    def _fitting_format(self, matrix: Matrix) -> Matrix:
        if self.__sklearn_is_fitted__() and scipy.sparse.issparse(matrix):
            networks: list[Any] = [member.network for member in self._members]
            if not all(network.takes_sparse for network in networks):
                return matrix.toarray()  # Such networks were trained on dense rows.
        return matrix

    @property
    def coefs_(self) -> list[NDArray]:
        """The first member's weight matrices. Write into them or rebind them: they are live."""
        return self._fitted_members()[0].coefs

    @coefs_.setter
    def coefs_(self, arrays: Sequence[NDArray]) -> None:
        self._fitted_members()[0].coefs = arrays if isinstance(arrays, list) else list(arrays)

    @property
    def intercepts_(self) -> list[NDArray]:
        """The first member's intercepts. They are live too."""
        return self._fitted_members()[0].intercepts

    @intercepts_.setter
    def intercepts_(self, arrays: Sequence[NDArray]) -> None:
        self._fitted_members()[0].intercepts = arrays if isinstance(arrays, list) else list(arrays)

    @property
    def members_(self) -> list[Self]:
        """A single-member estimator for each network. They take raw X.

        Writing into their ``coefs_`` changes this model too. Rebinding or training them does not.
        """
        return [self._with_members([member.view()]) for member in self._fitted_members()]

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
        member = self._fitted_members()[0]
        network = member.network
        assert isinstance(network, DenseNetwork)
        n_hidden = len(network.activations)
        if not (isinstance(layer, Integral) and -n_hidden <= layer < n_hidden):
            raise ValueError(f"layer={layer!r} is not an index into {n_hidden} hidden layers.")
        arrays = member.arrays(np.dtype(np.float64)) | network.constants

        def compute(matrix: Matrix) -> NDArray:
            hidden = network.forward(np, arrays, matrix.astype(np.float64)).hidden[layer]
            return hidden.astype(self._result_dtype(X), copy=False)

        return self._by_chunks(X, compute, network.values_per_row - network.n_inputs)


@public("skmlp")
@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(BaseMLP, NetworkClassifier):
    __doc__ = docstrings.CLASSIFIER

    class_weight: str | Mapping[Any, float] | Sequence[Mapping[int, float]] | None = None

    @available_if(_takes_batches)
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train every member for one epoch on these rows, continuing from the last call or ``fit``.

        Nothing is held out. The transformers and the ``"auto"`` values are those of the first call.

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
        arguments = {"X": X, "y": y, "sample_weight": sample_weight, "classes": classes}
        Session(self, arguments, incremental=True).run()
        return self


@public("skmlp")
@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(BaseMLP, NetworkRegressor):
    __doc__ = docstrings.REGRESSOR

    loss: str | Loss = "squared_error"
    target_transformer: Any = "auto"

    @available_if(_takes_batches)
    def partial_fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Train every member for one epoch on these rows, continuing from the last call or ``fit``.

        Nothing is held out. The transformers and the ``"auto"`` values are those of the first call.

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
        Session(self, {"X": X, "y": y, "sample_weight": sample_weight}, incremental=True).run()
        return self
