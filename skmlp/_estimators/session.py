"""One call of ``fit`` or ``partial_fit``: from its arguments to a job, and from members to a model.

All fitted attributes are built on a stand-in, and reach the estimator only in `Session.commit`.
A call that fails therefore leaves the estimator as it was.
"""

import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skmlp._base.checks import is_word
from skmlp._base.collective import Collective
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._base.weights import read_weights
from skmlp._engine.select import resolve_engine
from skmlp._engine.settings import Data
from skmlp._estimators import inputs, outcomes, watchers
from skmlp._estimators.auto import Facts
from skmlp._estimators.judge import Judge
from skmlp._estimators.planning import threads_allowed
from skmlp._estimators.resolution import Resolution
from skmlp._estimators.validation_rows import Given, TooFewRowsError, group_codes, make_folds
from skmlp._model.member import Member
from skmlp._training.executors import train
from skmlp._training.plan import FitState, Job, Plan, Task, TaskData
from skmlp._training.splits import Fold
from skmlp.callbacks._folder import Folder
from skmlp.preprocessing import TabularPreprocessor

if TYPE_CHECKING:
    from skmlp._estimators.base import NetworkEstimator

_SAMPLE_ROWS, _SAMPLE_CELLS = 4096, 2**22


class Rows(NamedTuple):
    """A table with its targets and weights, read and checked but not yet transformed."""

    X: Table
    y: NDArray
    weights: NDArray | None
    #: For each row that the user gave, its place here; −1 if it weighed nothing. None if all stay.
    places: NDArray | None


class Session:
    """Prepares a `Job` for an estimator, and makes the result the estimator's.

    ``arguments`` are those of ``fit`` or of ``partial_fit``, by name.
    """

    data: Data
    rows: NDArray  # those of ``data`` that carry weight
    read_rows: NDArray  # those that did before ``class_weight``
    weight_scale: float
    store: Folder | None = None
    collective = Collective()

    def __init__(
        self, estimator: "NetworkEstimator", arguments: Mapping[str, Any], *, incremental: bool
    ) -> None:
        self.started = time.time()
        self.estimator, self.arguments, self.incremental = estimator, arguments, incremental
        given = estimator._parameters()
        self.continuing = estimator.__sklearn_is_fitted__() and (
            incremental or bool(given["warm_start"])
        )
        self.model = estimator._stand_in(fitted=self.continuing)
        self.starts = estimator._members if self.continuing else None
        earlier = estimator._earlier_parameters() if self.continuing else None
        self.resolution = Resolution(given, estimator._defaults(), earlier, self._frozen(given))
        if incremental and self.params.get("early_stopping") is True:
            raise ValueError("partial_fit does not support early_stopping=True")
        self.engine = resolve_engine(self.params["engine"])
        self.callbacks = watchers.callbacks_of(estimator, self.params, arguments)

    @property
    def params(self) -> dict[str, Any]:
        """The parameters in force, as far as they are settled."""
        return self.resolution.params

    def _frozen(self, given: Mapping[str, Any]) -> frozenset[str]:
        """The ``"auto"`` values that ``partial_fit`` takes from the call before it."""
        if not (self.incremental and self.continuing):
            return frozenset()
        solver, before = given["solver"], self.estimator._earlier_parameters()["solver"]
        if not (is_word(solver, "auto") or solver == before):
            return frozenset()
        # A rate that was chosen as the peak of a schedule is too high to hold constant.
        thawed = {"early_stopping"} | (
            set() if self.estimator._streamed else {"learning_rate_init"}
        )
        return frozenset(given) - thawed

    def run(self) -> None:
        """Prepare, train and commit."""
        try:
            job = self.prepare()
            job.emit("on_fit_begin")
            self.bind_store(job)
            members = [*train(job).values()]
            self.finish_store(job)
            self.warn_of_outcome(job.tasks[0].plan, members)
            self.commit(members)
            job.fit.estimator = self.estimator
            job.emit("on_fit_end")
        finally:
            for callback in self.callbacks:
                callback._close()

    def bind_store(self, job: Job) -> None:
        """Tell the store which job its checkpoints must match."""
        self.collective.lead(lambda: self.store.bind(job) if self.store else None)

    def finish_store(self, job: Job) -> None:
        """Tell the store that the fit is complete, unless it was cancelled."""
        if not job.control.halt_reason:
            self.collective.lead(lambda: self.store.finish() if self.store else None)

    def prepare(self) -> Job:
        """Read the arguments, fit the transformers, and settle every choice."""
        arguments, model = self.arguments, self.model
        X = inputs.indexable(arguments["X"])
        if self.continuing:
            inputs.checked_length(model, X)
        else:
            inputs.learn_columns(model, X, self.params.get("preprocessor"))
        table = self._read(X, arguments["y"], arguments.get("sample_weight"), "")
        self.resolution.before_data(inputs.is_float32(X))
        self.seed = self._seed()
        if not self.incremental:
            self.store = self._open_store()
            seed = self.store.seed if self.store else self.seed
            self.seed = self.collective.broadcast("the store's seed", seed)
        self._encode_training(table, X)
        validation = self._read_validation_set()
        folds, facts, numeric = self._settle(table, X, validation)
        plan = model._plan(self.params, facts, numeric, self.weight_scale)
        if not (self.incremental and self.continuing and self.estimator._streamed):
            self.resolution.warn()
        if self.incremental and not self.continuing:
            outcomes.warn_of_dropped_columns(model.preprocessor_)
        self._describe(plan)
        loaded, scorer = self._task_data(plan), self._judge(table, X, validation)
        tasks = []
        for slot, start in enumerate(self.starts or [None] * len(folds)):
            index = start.index if start else slot
            load = partial(TaskData, *loaded[:2], *folds[index % len(folds)], *loaded[2:])
            tasks.append(
                Task(plan=plan, scorer=scorer, load=load, index=index, slot=slot, start=start)
            )
        max_time = self.params["max_time"]
        deadline = None if max_time is None else self.started + max_time
        return Job(
            tasks=tasks,
            seed=self.seed,
            fit=FitState(model.resolved_params_, len(folds), plan.n_init, self.incremental),
            callbacks=self.callbacks,
            store=self.store,
            deadline=self.collective.broadcast("the deadline", deadline),
            n_threads=self._n_threads(),
            n_jobs=self.params["n_jobs"],
            collective=self.collective,
        )

    def _task_data(self, plan: Plan) -> tuple[Data, NDArray, Data | None, Data | None]:
        """The fields of `TaskData` that all members share."""
        refit_data = self._with_validation_rows() if plan.refit else None
        return self.data, self.rows, self.validation_data, refit_data

    def _n_threads(self) -> int:
        return threads_allowed(self.params["n_threads"])

    def _seed(self) -> int:
        state = self.params["random_state"]
        if isinstance(state, int):
            return state
        if self.continuing:  # The same seed holds out the same rows, and goes on shuffling.
            return self.estimator.resolved_params_["random_state"]
        return int(check_random_state(state).randint(2**31))

    # What differs when the rows are spread over several processes

    def total(self, values: Any) -> Any:
        """The sum of the values over all processes that hold rows."""
        return values

    def fit_transform(self, transformer: Any, X: Table, y: Any, weights: NDArray | None) -> Any:
        """Fit a transformer on all rows, and transform those held here."""
        return inputs.fit_transform(transformer, X, y, weights)

    def _open_store(self) -> Folder | None:
        return watchers.open_store(
            self.estimator, self.callbacks, self.arguments, self.starts, self.seed
        )

    # Reading

    def _read(self, X: Table, y: Any, weights: Any, suffix: str) -> Rows:
        """Check one set of arguments, and drop the rows that weigh nothing."""
        if y is None:
            raise ValueError(
                f"{type(self.estimator).__name__} requires y{suffix} to be passed, but the target "
                f"y{suffix} is None."
            )
        n_rows, y = inputs.n_rows_of(X), inputs.indexable(y)
        if not n_rows:
            raise ValueError(f"Found X{suffix} with 0 sample(s) while a minimum of 1 is required.")
        if not getattr(y, "shape", True) or not hasattr(y, "__getitem__"):
            raise ValueError(f"y{suffix} should be a 1d array or a matrix, not {y!r}.")
        if inputs.n_rows_of(y) != n_rows:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X{suffix} has "
                f"{n_rows} and y{suffix} has {inputs.n_rows_of(y)}."
            )
        weights = read_weights(weights, n_rows, f"sample_weight{suffix}")
        if weights is None or weights.all():
            return Rows(X, self.model._read_targets(y, f"y{suffix}"), weights, None)
        kept = np.flatnonzero(weights)
        places = np.full(n_rows, -1)
        places[kept] = np.arange(len(kept))
        targets = self.model._read_targets(inputs.take(y, kept), f"y{suffix}")
        return Rows(X, targets, weights[kept], places)

    def _matrix(self, table: Rows, y: NDArray | None, source: str) -> tuple[Matrix, NDArray]:
        """The network's inputs, and the rows that count. Given ``y``, fit the preprocessor."""
        model, X, dtype = self.model, table.X, self.params["dtype"]
        if table.places is not None:
            kept = np.flatnonzero(table.places >= 0)
            if model.preprocessor_ is None and isinstance(X, np.ndarray) and X.dtype.kind == "f":
                try:  # Rows are then skipped by index, and X need not be copied.
                    return inputs.as_matrix(X, dtype, source), kept
                except ValueError:  # The bad values may all lie in dropped rows.
                    pass
            X = inputs.take(X, kept)
        if y is None or model.preprocessor_ is None:
            matrix = inputs.transform(model.preprocessor_, X, dtype, source)
        else:
            ours = isinstance(model.preprocessor_, TabularPreprocessor)
            labels = (y[:, 0] if y.shape[1] == 1 else y) if ours else table.y
            matrix = self.fit_transform(model.preprocessor_, X, labels, table.weights)
            matrix = inputs.as_matrix(matrix, dtype, "the preprocessor's output")
        if matrix.shape[0] != len(table.y):
            raise ValueError(f"The preprocessor made {matrix.shape[0]} rows of {len(table.y)}.")
        return matrix, np.arange(len(table.y))

    def _data(self, table: Rows, matrix: Matrix, rows: NDArray, y: NDArray) -> tuple[Data, NDArray]:
        """The engine's data, and its rows that still weigh something under ``class_weight``."""
        dtype, weights = self.params["dtype"], self.model._row_weights(y, table.weights)
        if weights is not None and not self.total(np.count_nonzero(weights)):
            raise ValueError("class_weight gives every row a weight of zero.")
        scaled = inputs.engine_weights(weights, self.weight_scale, dtype)
        data = Data(
            matrix,
            _spread(np.ascontiguousarray(y, dtype=dtype), rows, matrix.shape[0]),
            None if scaled is None else _spread(scaled, rows, matrix.shape[0]),
        )
        return data, rows if weights is None or weights.all() else rows[weights > 0]

    def _encode_training(self, table: Rows, X: Table) -> None:
        model, params = self.model, self.params
        model._fit_targets(table.y, table.weights, params, self)
        y = model._encode_targets(table.y, params, "y")
        if not self.continuing:
            model.preprocessor_ = inputs.fresh_preprocessor(params, model._target_type)
        matrix, self.read_rows = self._matrix(table, None if self.continuing else y, "X")
        self.weight_scale = inputs.weight_scale(model._row_weights(y, table.weights))
        self.data, self.rows = self._data(table, matrix, self.read_rows, y)
        self.data = self.data._replace(X=model._fitting_format(matrix))

    def _read_validation_set(self) -> Rows | None:
        X, y, weights = (self.arguments.get(f"{k}_val") for k in ("X", "y", "sample_weight"))
        self.validation_data: Data | None = None
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            raise ValueError(
                "X_val and y_val must be given together, and sample_weight_val with them."
            )
        if self.params.get("early_stopping") is False:
            warnings.warn(
                "X_val has no effect with early_stopping=False.", UserWarning, stacklevel=5
            )
            return None
        X = inputs.indexable(X)
        try:
            inputs.checked_length(self.model, X)
        except ValueError as error:
            raise ValueError(f"X_val does not have the columns of X. {error}") from None
        table = self._read(X, y, weights, "_val")
        targets = self.model._encode_targets(table.y, self.params, "y_val")
        matrix, self.read_validation_rows = self._matrix(table, None, "X_val")
        if scipy.sparse.issparse(matrix) and not scipy.sparse.issparse(self.data.X):
            matrix = matrix.toarray()
        self.validation_data, self.validation_rows = self._data(
            table, matrix, self.read_validation_rows, targets
        )
        return table

    # Settling

    def _facts(self, n_units: int, has_validation_set: bool) -> tuple[Facts, NDArray]:
        data, rows = self.data, self.rows
        sparse, n_sampled = hasattr(data.X, "nnz"), _SAMPLE_ROWS
        if not sparse:
            n_sampled = min(n_sampled, _SAMPLE_CELLS // data.X.shape[1] + 8)
        reads_sample = self.params.get("embedding") or self.params.get("weight_init") == "data"
        if self.params["preset"] == "classic" and not reads_sample:
            n_sampled = 1
        if len(rows) > n_sampled:
            rows = np.sort(np.random.default_rng(self.seed).choice(rows, n_sampled, replace=False))
        sample = data.take(rows)
        numeric = inputs.numeric_columns(sample.X)
        facts = Facts(
            task=self.model._task,
            out_activation=self.model.out_activation_,
            n_rows=len(self.rows),
            n_units=n_units,
            n_inputs=data.X.shape[1],
            n_numeric=len(numeric),
            n_outputs=self.model._n_raw_outputs,
            nonzeros_per_row=data.X.nnz / data.X.shape[0] if sparse else None,
            sample=sample,
            has_validation_set=has_validation_set,
            can_split=True,
            incremental=self.incremental,
        )
        return facts, numeric

    def _settle(
        self, table: Rows, X: Table, validation: Rows | None
    ) -> tuple[list[Fold], Facts, NDArray]:
        """Resolve the remaining parameters, and split the rows as they say."""
        rows, groups = self.rows, self.arguments.get("groups")
        # From here on, places lead to rows of the engine's data.
        places = None
        if table.places is not None or len(rows) < len(self.read_rows):
            counted = np.where(np.isin(self.read_rows, rows), self.read_rows, -1)
            places = counted if table.places is None else np.append(counted, -1)[table.places]
        codes = None
        if groups is not None:
            codes = group_codes(groups, inputs.n_rows_of(X))[
                slice(None) if places is None else places >= 0
            ]
            if is_word(self.params["validation_split"], "last"):
                message = "groups has no effect with validation_split='last'."
                warnings.warn(message, UserWarning, stacklevel=5)
        n_units = len(rows) if codes is None else len(np.unique(codes))
        facts, numeric = self._facts(n_units, validation is not None)
        self.resolution.after_data(facts)
        if self.params["early_stopping"] and validation is None:
            stratified = facts.task in ("binary", "multiclass")
            classes = self.data.y[rows, 0].astype(np.intp) if stratified else None
            given = Given(X, self.arguments["y"], groups, places)
            try:
                return (
                    make_folds(self.params, rows, classes, codes, given, self.seed),
                    facts,
                    numeric,
                )
            except TooFewRowsError:
                chosen = "early_stopping" not in self.resolution.automatic
                if chosen or self.params["validation_split"] is not None:
                    raise
            facts = replace(facts, can_split=False)
            self.resolution.after_data(facts)
        held = None if validation is None else self.validation_rows
        return [Fold(rows, held)] * self.params["n_members"], facts, numeric

    def _describe(self, plan: Plan) -> None:
        settled = {**self.resolution.resolved, "random_state": self.seed, "engine": plan.engine}
        self.model._describe(settled)
        self.model.engine_ = plan.engine
        self.model._streamed = self.incremental

    def _judge(self, table: Rows, X: Table, validation: Rows | None) -> Judge:
        scoring = self.params["scoring"]
        judge = Judge(self.model, scoring)
        if not self.params["early_stopping"] or judge.scores_by_loss:
            return judge
        data, rows = self.validation_data or self.data, self.read_rows
        if validation is not None:
            table, rows = validation, self.read_validation_rows
        judge.y = _spread(table.y, rows, len(data.y))
        if callable(scoring):
            judge.X = table.X
            if table.places is not None and len(table.places) > len(data.y):
                judge.X = inputs.take(table.X, np.flatnonzero(table.places >= 0))
        return judge

    def _with_validation_rows(self) -> Data | None:
        """For a refit after X_val was given: the training and the validation rows together."""
        if self.validation_data is None:
            return None
        parts = [self.data.take(self.rows), self.validation_data.take(self.validation_rows)]
        sparse, dtype = scipy.sparse.issparse(self.data.X), self.params["dtype"]
        matrices = [scipy.sparse.csr_array(part.X) if sparse else part.X for part in parts]
        unweighted = np.asarray(1 / self.weight_scale, dtype)
        weights = [np.full(len(p.y), unweighted) if p.weights is None else p.weights for p in parts]
        return Data(
            scipy.sparse.vstack(matrices, format="csr") if sparse else np.concatenate(matrices),
            np.concatenate([part.y for part in parts]),
            np.concatenate(weights),
        )

    # Finishing

    def warn_of_outcome(self, plan: Plan, members: list[Member]) -> None:
        """Warn of whatever makes the model less than it seems."""
        # A limit that the tabular recipe chose is part of its plan.
        chosen = self.params["preset"] == "classic" or "max_iter" not in self.resolution.automatic
        for message in outcomes.problems(plan, members, limits_chosen=chosen):
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def commit(self, members: list[Member]) -> None:
        """Make the estimator the model that these members form."""
        for member, start in zip(members, self.starts or (), strict=False):
            member.follow(start)
        self.model._adopt(members)
        self.estimator._take_fitted_state(self.model)


def _spread(values: NDArray, rows: NDArray, n_rows: int) -> NDArray:
    """Values for some rows, placed among all rows. The others are never read, but are valid."""
    if len(rows) == n_rows:
        return values
    spread = np.repeat(values[:1], n_rows, axis=0)
    spread[rows] = values
    return spread
