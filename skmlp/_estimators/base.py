"""What every estimator of the package shares: scikit-learn's protocol around a `Predictor`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skmlp._base.checks import is_word
from skmlp._base.typing import NDArray, Table
from skmlp._data import inputs
from skmlp._data.dataset import Arguments
from skmlp._data.target import Target
from skmlp._estimators.notebook import overview
from skmlp._explain.explain import Explainer, Explanation, no_summary
from skmlp._fit.call import Call
from skmlp._fit.capacity import out_of_memory
from skmlp._fit.fit import fit
from skmlp._fit.planning import threads_allowed
from skmlp._fit.streaming import without_waiting_levels
from skmlp._io import estimators as saving
from skmlp._model import jacobian
from skmlp._model.predictor import Combine, Predictor
from skmlp._params import validators
from skmlp._params.declare import declarations
from skmlp._params.profile import DataProfile
from skmlp._training.plan import Plan
from skmlp.callbacks._sklearn import CallbackSupport
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._input.column_names import check_columns, table_shape
from skmlp.preprocessing._input.containers import whole_table

_ROWS_FOR_ONE_THREAD = 16


class NetworkEstimator(CallbackSupport, BaseEstimator, ABC):
    """Parameters and, once fitted, a predictor. The fitted attributes are published from that."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(
        ("groups", "X_val", "y_val", "sample_weight_val"), True
    )

    _predictor: Predictor

    @staticmethod
    @abstractmethod
    def _plan(settings: Any, profile: DataProfile, target: Target, weight_scale: float) -> Plan:
        """How to train this kind of network."""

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
            The tabular preprocessor also takes missing values, categories, dates, text, tags and
            vectors.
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
        arguments = Arguments(X, y, sample_weight, X_val, y_val, sample_weight_val, groups)
        return self._fit(self._call(arguments))

    def _fit(self, call: Call) -> Self:
        try:
            fit(call, self._install)
        except MemoryError as error:
            raise out_of_memory(error, call.arguments).with_traceback(error.__traceback__) from None
        return self

    def _call(self, arguments: Arguments, *, incremental: bool = False) -> Call:
        continues = incremental or self.warm_start
        return Call(
            estimator=self,
            arguments=arguments._replace(
                X=whole_table(arguments.X), X_val=whole_table(arguments.X_val)
            ),
            plan=self._plan,
            wrap=self._with(None)._part,
            earlier=vars(self).get("_predictor") if continues else None,
            incremental=incremental,
        )

    def _own_attributes(self) -> dict[str, Any]:
        """Those that no fit has set."""
        fitted = {"_predictor", *self._predictor.attributes()} if "_predictor" in vars(self) else ()
        return {name: value for name, value in vars(self).items() if name not in fitted}

    def _install(self, predictor: Predictor | None) -> None:
        """Replace all that is fitted, in one step."""
        fitted = {"_predictor": predictor, **predictor.attributes()} if predictor else {}
        self.__dict__ = self._own_attributes() | fitted

    def _with(self, predictor: Predictor | None) -> Self:
        """An estimator with these parameters and another model."""
        copy = object.__new__(type(self))
        copy.__dict__ = self._own_attributes()
        copy._install(predictor)
        return copy

    def _part(self, predictor: Predictor) -> Self:
        """The same, for some of the members."""
        part = self._with(predictor)
        if "n_members" in predictor.params:
            candidate = predictor.candidates[0]
            part.__dict__.update(n_members=predictor.params["n_members"], candidates=None)
            part.__dict__.update(candidate.proposed if candidate.listed else {})
        return part

    # The fitted model

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def _fitted(self) -> Predictor:
        if "_predictor" not in vars(self):  # check_is_fitted alone costs as much as a prediction.
            check_is_fitted(self)
        return self._predictor

    @property
    def history_(self) -> dict[str, list[Any]]:
        """A row for each epoch of each attempt and member, as a dict of equal-length lists."""
        return self._fitted().history()

    def compact(self) -> Self:
        """Copy the model without its optimizer state, history and out-of-fold rows.

        The copy has the same predictions, intervals and SHAP values. If it is trained further, its
        optimizer starts afresh. It holds no level, token or target statistic that only one training
        row has.

        Returns
        -------
        model : object
            A fitted estimator that shares nothing with this one.
        """
        return deepcopy(self._with(without_waiting_levels(self._fitted().compact())))

    @property
    def feature_kinds_(self) -> NDArray:
        """How each column of X was read, such as "number" or "category"."""
        preprocessor = self._fitted().voters[0].preprocessor
        if isinstance(preprocessor, TabularPreprocessor):
            return preprocessor.table_encoder_.feature_kinds()
        if preprocessor is not None and type(preprocessor) not in inputs.BUILT_IN:
            raise AttributeError("feature_kinds_ is unknown for a preprocessor of your own.")
        return np.full(self.n_features_in_, "number", dtype=object)

    def _checked(self, X: Table) -> tuple[Table, int]:
        """A table with the columns that ``fit`` saw, and its number of rows."""
        self._fitted()
        known = vars(self)
        # Checks are most of the cost of one row, and a plain array of the right width needs none.
        plain = type(X) is np.ndarray and X.shape[1:] == (known.get("n_features_in_"),)
        if plain and "feature_names_in_" not in known:
            return X, len(X)
        X = inputs.read_table(X, known["preprocessor_"], known)
        if "n_features_in_" not in known:
            return X, inputs.n_rows_of(X)
        check_columns(self, X)
        return X, table_shape(X)[0]

    def _predict(self, X: Table, combine: Combine) -> NDArray:
        X, n_rows = self._checked(X)
        return self._predictor.predict(X, n_rows, combine, *self._engine_and_threads(n_rows))

    def _engine_and_threads(self, n_rows: int) -> tuple[str, int]:
        """The engine and the number of threads that predict so many rows."""
        n_threads = 1
        if n_rows > _ROWS_FOR_ONE_THREAD:
            n_threads = threads_allowed(self._read("n_threads", self.n_threads))
        return "numpy" if is_word(self.engine, "numpy") else "native", n_threads

    def _typed(self, result: NDArray, X: Table) -> NDArray:
        """The classic preset predicts in float32 where scikit-learn does."""
        predictor = self._predictor
        classic = predictor.params.get("preset") == "classic"
        narrow = classic and predictor.voters[0].dtype == np.float32 and inputs.is_float32(X)
        return np.ascontiguousarray(result, dtype=np.float32 if narrow else np.float64)

    def input_jacobian(self, X: Table) -> NDArray:
        """Differentiate the predictions by each column of X, in X's and y's own units.

        The chain rule runs through the built-in transformers and all members. A regressor
        differentiates `predict`, and a classifier `predict_proba`. The default embedding is
        piecewise-linear, so the derivatives jump at its bin edges.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        jacobian : ndarray of shape (n_samples, n_outputs, n_features)
            A classifier has an output for each class or label, so two if it is binary.
            Missing cells, and columns that are neither numbers nor dates, are NaN.
            Dates and durations count in seconds.

        Raises
        ------
        ValueError
            If the preprocessor or the target transformer is not one of `skmlp.preprocessing`.
        """
        jacobian.require_derivatives(predictor := self._fitted())
        return self._typed(jacobian.input_jacobian(predictor, self._checked(X)[0]), X)

    def explain(self, X: Table, *, background: Table | None = None) -> Explanation:
        """Compute SHAP values: what each column of X contributes to each row's prediction.

        They explain a regressor's `predict` or a classifier's `decision_function`. They are
        estimates, but with the base value they add up to the prediction exactly. They are
        deterministic, and do not depend on the other rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        background : table with the same columns, default=None
            The rows to compare with; time grows with their number. By default they are synthetic,
            drawn from a summary of the training rows.

        Returns
        -------
        explanation : object
            ``values`` has shape (n_samples, n_features) and ``base_values``, the background's mean
            prediction, (n_samples,). Both get a last axis for several classes or targets, which
            ``output_names`` names. It also has ``data`` (X), ``feature_names``, and ``to_shap()``.

        Raises
        ------
        ValueError
            Without ``background``, if the model has no summary, as when skmlp 0.1 saved it.
        """
        explainer, (X, n_rows) = self._explainer(), self._checked(X)
        background = None if background is None else self._checked(background)[0]
        return explainer.explain(X, n_rows, background)

    @property
    def feature_importances_(self) -> NDArray:
        """Each column's share of the variation in the predictions, computed on each request."""
        if self._fitted().background is None:
            raise AttributeError(no_summary(self._predictor))
        return self._explainer().importances()

    def _explainer(self) -> Explainer:
        engine = "numpy" if is_word(self.engine, "numpy") else "native"
        n_threads = threads_allowed(self._read("n_threads", self.n_threads))
        return Explainer(self._fitted(), engine, n_threads)

    # scikit-learn's protocol

    @classmethod
    def _read(cls, name: str, value: Any) -> Any:
        return declarations(cls)[name].read(name, value)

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
            if declared := declarations(type(self)).get(name):
                value = params.get(name, getattr(self, name))
                params[name] = validators.as_object(declared.read, name, value, key)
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

    def __dir__(self) -> list[str]:
        # scikit-learn's display reads every attribute that is listed, and this one predicts.
        names = (name for name in object.__dir__(self) if name != "feature_importances_")
        return [name for name in names if hasattr(self, name)]

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_
        return lambda: overview(self) + diagram()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {
            kind: overview(self) + bundle[kind] for kind in bundle.keys() & {"text/html"}
        }

    def __getstate__(self) -> dict[str, Any]:
        return saving.get_state(self, self._own_attributes(), vars(self).get("_predictor"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._install(saving.set_state(self, state))
