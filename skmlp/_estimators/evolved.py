"""The two estimators that search for a sparse graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.public import public
from skmlp._base.typing import NDArray
from skmlp._estimators import evolved_docstrings, options
from skmlp._estimators.auto import Facts
from skmlp._estimators.base import _signature_defaults
from skmlp._estimators.classification import NetworkClassifier
from skmlp._estimators.evolved_planning import automatic_values, check_parameters, search_plan
from skmlp._estimators.jacobian import InputJacobianMixin
from skmlp._estimators.parameters import Auto, MLPParameters
from skmlp._estimators.regression import NetworkRegressor
from skmlp._network.graph import GraphNetwork
from skmlp._training.callback import Callback
from skmlp._training.plan import Plan
from skmlp.losses import Loss
from skmlp.optimizers import Optimizer
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.regularizers import Penalty
from skmlp.schedules import Schedule

#: The MLPs' parameters, with what a search needs of those that it does not offer.
_OTHERS = {field.name: field.default for field in fields(MLPParameters)}
_OTHERS |= {"n_members": 1, "scoring": "loss"}


@dataclass(eq=False, repr=False, kw_only=True)
class EvolvedParameters:
    """The parameters of both estimators. `evolved_docstrings` describes them."""

    max_weights: int | Auto = "auto"
    size_penalty: float | Auto = "auto"
    activation: str = "silu"
    population_size: int = 12
    n_survivors: int = 3
    mutation_rate: float = 0.2
    mutation_odds: Sequence[float] = (0.15, 0.05, 0.65, 0.15)
    preheat_nodes: int | Auto = "auto"
    preheat_edges: int | Auto = "auto"
    preheat_depth: int = 4
    n_updates: int | Auto = "auto"
    polish: int = 20
    refit: bool = False

    solver: str | Optimizer = "auto"
    learning_rate: str | Schedule = "cosine"
    learning_rate_init: float | Auto = "auto"
    momentum: float | Auto = "auto"
    nesterovs_momentum: bool | Auto = "auto"
    beta_1: float = 0.9
    beta_2: float | Auto = "auto"
    epsilon: float = 1e-8
    batch_size: int | str = "auto"
    weight_decay: float | Auto = "auto"
    penalty: Penalty | Auto | None = "auto"
    clip_norm: float | Auto | None = "auto"

    max_iter: int | Auto = "auto"
    max_time: float | None = None
    n_iter_no_change: float = 20
    early_stopping: bool | Auto = "auto"
    validation_fraction: float = 0.2
    validation_split: Any = None

    preprocessor: Any = "auto"
    categorical_features: Any = "from_dtype"

    callbacks: Sequence[Callback] | None = None
    verbose: bool | int = False
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    dtype: Any = "auto"
    engine: str = "auto"
    n_threads: int | None = None


class BaseEvolved(EvolvedParameters, InputJacobianMixin):
    """A network estimator whose one member is the winner of a search.

    It is resolved as an MLP whose other parameters keep their defaults, and then settles the
    ``"auto"`` values in which a search differs.
    """

    _chosen: dict[str, Any]  # those values, from `_plan` until `_describe`

    @classmethod
    def _defaults(cls) -> Mapping[str, Any]:
        return _OTHERS | _signature_defaults(cls)

    def _parameters(self) -> dict[str, Any]:
        given = {**self._defaults(), **super()._parameters()}
        check_parameters(given, self._defaults())
        return given

    def _plan(
        self, params: Mapping[str, Any], facts: Facts, numeric: NDArray, weight_scale: float
    ) -> Plan:
        given = super()._parameters()
        fixed = {name: value for name, value in given.items() if not is_word(value, "auto")}
        values = automatic_values(fixed, params, facts)
        self._chosen = {name: value for name, value in values.items() if name not in fixed}
        own = {name: params[name] for name in given.keys() & params.keys()}
        own |= {name: options.read(name, value) for name, value in self._chosen.items()}
        loss = self._loss_settings(params)
        return search_plan(params, own, facts, self._baseline(facts), loss, weight_scale)

    def _describe(self, resolved: dict[str, Any]) -> None:
        resolved = resolved | self._chosen
        del self._chosen
        self.resolved_params_ = {name: resolved[name] for name in _signature_defaults(type(self))}

    @property
    def _network(self) -> GraphNetwork:
        network = self._fitted_members()[0].network
        assert isinstance(network, GraphNetwork)
        return network

    @property
    def n_weights_(self) -> int:
        """The edges and the biases of the graph."""
        return self._network.n_parameters

    @property
    def graph_(self) -> dict[str, Any]:
        """A copy of the graph, as plain arrays."""
        network, arrays = self._network, self._members[0].arrays(np.dtype(np.float64))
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
            return preprocessor._used_columns(used)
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
        if self._task in ("binary", "multiclass"):
            return [*map(str, vars(self)["classes_"][-n_outputs:])]
        targets = ["y"] if self.n_outputs_ == 1 else [f"y{i}" for i in range(self.n_outputs_)]
        if n_outputs == len(targets):
            return targets
        return [f"{name} q{level:g}" for name in targets for level in vars(self)["quantiles_"]]


@public("skmlp")
@dataclass(eq=False, repr=False, kw_only=True)
class EvolvedClassifier(BaseEvolved, NetworkClassifier):
    __doc__ = evolved_docstrings.CLASSIFIER

    class_weight: str | Mapping[Any, float] | Sequence[Mapping[int, float]] | None = None


@public("skmlp")
@dataclass(eq=False, repr=False, kw_only=True)
class EvolvedRegressor(BaseEvolved, NetworkRegressor):
    __doc__ = evolved_docstrings.REGRESSOR

    loss: str | Loss = "squared_error"
    target_transformer: Any = "auto"
