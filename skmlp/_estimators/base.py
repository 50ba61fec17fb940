"""What every estimator of the package shares: fitting, raw prediction, and fitted state."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skmlp._base.checks import is_word
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._engine.select import raw_outputs
from skmlp._engine.settings import LossSettings
from skmlp._estimators import inputs, options, saved_state
from skmlp._estimators.auto import Facts
from skmlp._estimators.planning import threads_allowed
from skmlp._estimators.session import Session
from skmlp._model import history
from skmlp._model.member import Member
from skmlp._training.plan import Plan
from skmlp._training.scheduler import INTERRUPTIONS
from skmlp.callbacks._sklearn import CallbackSupport

#: Values that one chunk of a prediction may hold in any of its arrays.
_CHUNK_VALUES = 2**21
_ROWS_FOR_ONE_THREAD = 16
_PUBLIC_MODULES = ("skmlp", "skmlp.classic")


class NetworkEstimator(CallbackSupport, BaseEstimator, ABC):
    """An estimator that is made of members. Subclasses say how to read y and what to train."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(
        ("groups", "X_val", "y_val", "sample_weight_val"), True
    )

    #: Everything that a fit sets. All of it is replaced together.
    _FITTED: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "feature_names_in_", "preprocessor_", "resolved_params_", "engine_"),
        *("n_outputs_", "out_activation_", "classes_", "class_weight_"),
        *("target_transformer_", "quantiles_", "n_layers_", "n_iter_", "t_", "loss_"),
        *("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
        *("best_iter_", "stop_reason_", "_members", "_streamed", "_target_form"),
    )

    preprocessor: Any
    n_threads: int | None
    preprocessor_: Any
    resolved_params_: dict[str, Any]
    engine_: str
    n_outputs_: int
    out_activation_: str
    _members: list[Member]
    _streamed: bool  # whether the last call was partial_fit

    # What a classifier and a regressor supply

    #: The scorer that ``score`` stands for.
    _own_scoring: ClassVar[str]

    @property
    @abstractmethod
    def _task(self) -> str:
        """As `Facts.task`."""

    @property
    def _target_type(self) -> str:
        """How the tabular preprocessor should read the encoded targets."""
        return "classes" if self._task in ("binary", "multiclass") else "continuous"

    @property
    def _n_raw_outputs(self) -> int:
        """The width of the network's last layer."""
        return self.n_outputs_

    @abstractmethod
    def _read_targets(self, y: Any, argument: str) -> NDArray:
        """y as a checked array, still in the user's labels or units."""

    @abstractmethod
    def _fit_targets(
        self, y: NDArray, weights: NDArray | None, params: Mapping[str, Any], session: Session
    ) -> None:
        """Set the attributes that describe the targets, or check y against them."""

    @abstractmethod
    def _encode_targets(self, y: NDArray, params: Mapping[str, Any], argument: str) -> NDArray:
        """The matrix that the loss compares the outputs with."""

    def _row_weights(self, y: NDArray, weights: NDArray | None) -> NDArray | None:
        """The weight of each row in the loss, given its encoded targets and its sample weight."""
        return weights

    @abstractmethod
    def _loss_settings(self, params: Mapping[str, Any]) -> LossSettings:
        """The engine's loss."""

    @abstractmethod
    def _baseline(self, facts: Facts) -> NDArray:
        """The best constant raw output."""

    @abstractmethod
    def _own_score(self, raw: NDArray, y: NDArray, weights: NDArray | None) -> float:
        """What ``score`` would say of one network's raw outputs."""

    # What a kind of network supplies

    @abstractmethod
    def _plan(
        self, params: Mapping[str, Any], facts: Facts, numeric: NDArray, weight_scale: float
    ) -> Plan:
        """How to train."""

    @classmethod
    def _defaults(cls) -> Mapping[str, Any]:
        """The default of each parameter of a `Resolution`."""
        return _signature_defaults(cls)

    def _parameters(self) -> dict[str, Any]:
        """The value of each parameter of a `Resolution`."""
        return {name: getattr(self, name) for name in _signature_defaults(type(self))}

    def _earlier_parameters(self) -> Mapping[str, Any]:
        """What the last `Resolution` made of them."""
        return self.resolved_params_

    def _describe(self, resolved: dict[str, Any]) -> None:
        """Keep the resolved parameters."""
        self.resolved_params_ = resolved

    def _fitting_format(self, matrix: Matrix) -> Matrix:
        """Rows in a form that the fitted networks can take."""
        return matrix

    # Fitting

    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Table | None = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the transformers and train the networks.

        If it fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The tabular preprocessor also takes gaps, strings, categories, booleans and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Labels, a multilabel matrix of 0 and 1 (which may be sparse), or real values.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows of weight zero are dropped before anything is fitted.
        X_val, y_val, sample_weight_val : default=None
            Validation rows, in the form of the three above. All of X is then trained on.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are never split between training and validation.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
        arguments |= {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        Session(self, arguments, incremental=False).run()
        return self

    def _stand_in(self, *, fitted: bool) -> Self:
        """A shallow copy, with or without the fitted attributes."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        if not fitted:
            copy._take_fitted_state(None)
        return copy

    def _take_fitted_state(self, other: "NetworkEstimator | None") -> None:
        fitted = (
            {} if other is None else {k: v for k, v in vars(other).items() if k in self._FITTED}
        )
        self.__dict__.update(fitted)
        for name in self._FITTED:
            if name not in fitted:
                self.__dict__.pop(name, None)

    def _adopt(self, members: list[Member]) -> None:
        """Take these members, and publish the first one's record."""
        self._members, first = members, members[0]
        progress, validated = first.progress, first.validation_scores is not None
        self.n_layers_ = first.network.blocks[-1].layer + 2
        self.n_iter_, self.t_, self.loss_ = progress.n_iter, progress.samples, progress.loss
        self.loss_curve_, self.validation_scores_ = first.loss_curve, first.validation_scores
        self.best_loss_ = None if validated else progress.best_loss
        self.best_validation_score_ = progress.best_score if validated else None
        self.best_iter_ = progress.best_epoch
        reasons = [member.progress.stop_reason for member in members]
        self.stop_reason_ = next((r for r in INTERRUPTIONS if r in reasons), reasons[0])

    def _with_members(self, members: list[Member]) -> Self:
        """A fitted estimator like this one, made of other members."""
        model = self._stand_in(fitted=True)
        if "n_members" in model.resolved_params_:
            model.__dict__["n_members"] = len(members)
            model.resolved_params_ = {**self.resolved_params_, "n_members": len(members)}
        model._adopt(members)
        return model

    def _without_preprocessor(self) -> Self:
        """This model for rows that are already preprocessed."""
        model = self._stand_in(fitted=True)
        model.preprocessor_, model.n_features_in_ = None, self._members[0].network.n_inputs
        model.__dict__.pop("feature_names_in_", None)
        return model

    # Fitted attributes that are read from the members

    def __sklearn_is_fitted__(self) -> bool:
        return "_members" in vars(self)

    def _fitted_members(self) -> list[Member]:
        if "_members" not in vars(self):  # check_is_fitted alone costs as much as a prediction.
            check_is_fitted(self)
        return self._members

    @property
    def history_(self) -> dict[str, list[Any]]:
        """A row for each epoch of each attempt and member, as a dict of equal-length lists."""
        merged, best_rows = history.new_history(), set()
        for member in self._fitted_members():
            if member.best_row is not None:
                best_rows.add(history.length(merged) + member.best_row)
            history.extend(merged, member.history)
        return {**merged, "best": [row in best_rows for row in range(history.length(merged))]}

    # Predicting

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(self.resolved_params_["dtype"])

    def _result_dtype(self, X: Table) -> type:
        classic = self.resolved_params_.get("preset") == "classic"
        narrow = classic and self._dtype == np.float32 and inputs.is_float32(X)
        return np.float32 if narrow else np.float64

    def _by_chunks(self, X: Table, compute: Callable[[Matrix], NDArray], width: int) -> NDArray:
        """``compute`` of the preprocessed rows, whose arrays have up to ``width`` columns."""
        n_inputs, dtype = self._fitted_members()[0].network.n_inputs, self._dtype
        # Checks are most of the cost of one row, and a plain array of the right width needs none.
        plain = type(X) is np.ndarray and X.shape[1:] == (self.__dict__.get("n_features_in_"),)
        if plain and "feature_names_in_" not in self.__dict__:
            n_rows = len(X)
        else:
            X = inputs.indexable(X)
            n_rows = inputs.checked_length(self, X)
            n_inputs = 0 if scipy.sparse.issparse(X) else n_inputs
        size = max(64, _CHUNK_VALUES // max(width, n_inputs, 32))

        def computed(rows: Table) -> NDArray:
            return compute(self._fitting_format(inputs.transform(self.preprocessor_, rows, dtype)))

        if n_rows <= size:
            return computed(X)
        for rows, part in inputs.chunks(X, n_rows, size):
            values = computed(part)
            if rows.start == 0:
                result = np.empty((n_rows, *values.shape[1:]), values.dtype)
            result[rows] = values
        return result

    def _predict(self, X: Table, combine: Callable[[list[NDArray]], NDArray]) -> NDArray:
        """``combine`` of the members' raw outputs, which it gets in float64."""
        members, dtype = self._fitted_members(), self._dtype

        def compute(matrix: Matrix) -> NDArray:
            n_threads = 1
            if matrix.shape[0] > _ROWS_FOR_ONE_THREAD:
                n_threads = threads_allowed(options.read("n_threads", self.n_threads))
            raws = []
            for member in members:
                raw = self._raw_outputs(member, member.arrays(dtype), matrix, n_threads)
                raws.append(raw.astype(np.float64, copy=False))
            return combine(raws)

        return self._by_chunks(X, compute, len(members) * members[0].network.n_outputs)

    def _raw_outputs(
        self, member: Member, arrays: dict[str, NDArray], matrix: Matrix, n_threads: int
    ) -> NDArray:
        engine = "numpy" if is_word(getattr(self, "engine", None), "numpy") else "native"
        return raw_outputs(engine, member.network, arrays, matrix, self._dtype, n_threads)

    # scikit-learn's protocol

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested key such as ``solver__amsgrad`` turns a name into its object.

        Parameters
        ----------
        **params : dict
            Parameters, or fields of them as ``<parameter>__<field>``.

        Returns
        -------
        self : object
            The estimator.
        """
        for key in [key for key in params if "__" in key]:
            name = key.partition("__")[0]
            if name in _signature_defaults(type(self)):
                params[name] = options.as_object(name, params.get(name, getattr(self, name)), key)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        chosen = self.preprocessor
        if is_word(chosen, "tabular") or (
            is_word(chosen, "auto") and not is_word(getattr(self, "preset", None), "classic")
        ):
            tags.input_tags.allow_nan = tags.input_tags.string = True
        elif isinstance(chosen, BaseEstimator):
            theirs = get_tags(chosen).input_tags
            for name in ("sparse", "allow_nan", "string", "categorical", "positive_only"):
                setattr(tags.input_tags, name, getattr(theirs, name))
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return saved_state.get_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved_state.set_state(self, state)


@cache
def _signature_defaults(estimator_class: type) -> dict[str, Any]:
    """The constructor's defaults. Reading them takes as long as a small epoch, so it is cached."""
    # A user's subclass may have a constructor of its own, which calls ours.
    ours = next(kind for kind in estimator_class.__mro__ if kind.__module__ in _PUBLIC_MODULES)
    return {name: p.default for name, p in inspect.signature(ours).parameters.items()}
