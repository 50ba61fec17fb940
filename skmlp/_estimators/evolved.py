"""The two estimators that search for a sparse graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp._estimators import docstrings
from skmlp._estimators.base import NetworkEstimator
from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.regression import NetworkRegressor
from skmlp._fit.evolved_planning import search_plan
from skmlp._network.graph import GraphNetwork
from skmlp._params.evolved_fields import EvolvedParameters
from skmlp._params.fields import ClassifierParameters, RegressorParameters
from skmlp.preprocessing import AffineScaler, TabularPreprocessor


class BaseEvolved(EvolvedParameters, NetworkEstimator):
    """A network estimator whose one member is the winner of a search."""

    _plan = staticmethod(search_plan)

    @property
    def _network(self) -> GraphNetwork:
        network = self._fitted().voters[0].member.network
        assert isinstance(network, GraphNetwork)
        return network

    @property
    def n_weights_(self) -> int:
        """The edges and the biases of the graph."""
        return self._network.n_parameters

    @property
    def graph_(self) -> dict[str, Any]:
        """A copy of the graph, as plain arrays."""
        network = self._network
        arrays = self._predictor.voters[0].member.arrays(np.dtype(np.float64))
        sizes = network.n_inputs, network.n_hidden, network.n_outputs
        hidden = [f"h{i}" for i in range(network.n_hidden)]
        return {
            "names": np.array([*self._input_names(), *hidden, *self._output_names()], dtype=object),
            "kinds": np.repeat(np.array(["input", "hidden", "output"], dtype=object), sizes),
            "biases": np.concatenate([np.zeros(network.n_inputs), arrays["intercept_0"]]),
            "sources": network.sources.copy(),
            "targets": network.targets.copy(),
            "weights": arrays["coef_0"].copy(),
            "activation": network.activation,
        }

    @property
    def used_inputs_(self) -> NDArray:
        """The columns of the preprocessor's output that the graph reads."""
        return self._network.used_inputs.copy()

    @property
    def support_(self) -> NDArray:
        """For each column of X, whether the graph reads anything that was made from it."""
        used, preprocessor = self.used_inputs_, self.preprocessor_
        if isinstance(preprocessor, TabularPreprocessor):
            return preprocessor.table_encoder_.used_columns(used)
        if not (preprocessor is None or isinstance(preprocessor, AffineScaler)):
            raise AttributeError(
                f"support_ cannot trace inputs back through {type(preprocessor).__name__}. "
                "used_inputs_ lists the columns of its output."
            )
        return np.isin(np.arange(self.n_features_in_), used)

    def _input_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        if self.preprocessor_ is not None:
            try:
                names = self.preprocessor_.get_feature_names_out(names)
            except AttributeError:  # It, or a step of it, does not name its output.
                names = [f"input{i}" for i in range(self._network.n_inputs)]
        if names is None:
            return [f"x{i}" for i in range(self._network.n_inputs)]
        return [*map(str, names)]

    def _output_names(self) -> list[str]:
        n_outputs = self._network.n_outputs
        if self._predictor.target.has_classes:
            return [*map(str, self.classes_[-n_outputs:])]
        targets = ["y"] if self.n_outputs_ == 1 else [f"y{i}" for i in range(self.n_outputs_)]
        if n_outputs == len(targets):
            return targets
        return [f"{name} q{level:g}" for name in targets for level in self.quantiles_]


@public("skmlp")
@docstrings.filled(docstrings.CLASSIFIER, docstrings.EVOLVED)
@dataclass(eq=False, repr=False, kw_only=True)
class EvolvedClassifier(ClassifierParameters, NetworkClassifier, BaseEvolved):
    """A classifier whose sparse network is found by evolution.

    Each generation mutates the surviving graphs, trains every individual by gradient descent, and
    keeps those with the lowest held-out loss. The last generation trains the winner alone, for
    longer. The result is one small acyclic graph with skip connections.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    EvolvedRegressor : Its notes describe the search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmlp import EvolvedClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = EvolvedClassifier(max_weights=30, random_state=0).fit(X, y)
    >>> model.predict(X[[0, -1]]), model.n_weights_ <= 30
    (array([0, 2]), True)
    """


@public("skmlp")
@docstrings.filled(docstrings.REGRESSOR, docstrings.EVOLVED)
@dataclass(eq=False, repr=False, kw_only=True)
class EvolvedRegressor(RegressorParameters, NetworkRegressor, BaseEvolved):
    """A regressor whose sparse network is found by evolution.

    Each generation mutates the surviving graphs, trains every individual by gradient descent, and
    keeps those with the lowest held-out loss. The last generation trains the winner alone, for
    longer. The result is one small acyclic graph with skip connections.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Notes
    -----
    A child inherits its parent's weights, and all individuals of a generation train on the same
    batches. The winner is the best of any generation, and its polish is kept only if that lowers
    its held-out loss. The four mutations, like the preheating, follow the Lycoris library:

    - Splitting an edge i→j makes i→h, of weight 1, and h→j. All edges have equal odds.
    - Deleting a hidden node takes its edges too. Its odds are cost⁻³.
    - Adding an edge gives it weight 0, and has odds of gain². A new node first gets two more
      inputs, with random weights.
    - Deleting an edge moves its mean signal into the bias. Its odds are cost⁻³.

    Gains and costs come from one backward pass of the parent. Let a be a node's centred value, and
    δ the derivative of a row's loss by a later node's sum. An edge between them has the gradient
    g = Σaδ and about the curvature h = Σa²δ². Adding it gains about g²/h, and deleting it at the
    weight w costs about w²h.

    A node that no longer lies between an input and an output is removed. Some children only delete
    edges, so that idle ones do not last.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skmlp import EvolvedRegressor
    >>> X, y = make_friedman1(200, random_state=0)
    >>> EvolvedRegressor(random_state=0).fit(X, y).support_[:5]
    array([ True,  True,  True,  True,  True])
    """
