"""A fit that its caller advances, an update or an epoch at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmlp._base.checks import check_choice, check_integer
from skmlp._base.plain import FORMAT_VERSION, check_version
from skmlp._base.public import public
from skmlp._base.typing import NDArray, Table
from skmlp._data import inputs
from skmlp._data.dataset import Arguments
from skmlp._estimators.mlp import BaseMLP
from skmlp._fit.assembling import assemble
from skmlp._fit.fit import prepare
from skmlp._fit.origin import Decisions, Origin, digest_of_arguments
from skmlp._fit.racing import Race
from skmlp._io.checkpoint import mismatch
from skmlp._io.fingerprint import SavedFormat
from skmlp._io.formats import FORMATS
from skmlp._io.schema import from_plain, to_plain
from skmlp._training.callback import TrainingState
from skmlp._training.events import Paused
from skmlp._training.run import Run
from skmlp._training.solvers.batches import BatchSolver
from skmlp._training.solvers.gauss_newton import gauss_newton
from skmlp._training.stepper import Stepper
from skmlp._training.workspace import Subset, Workspace


@public("skmlp")
class Trainer:
    """Do what ``estimator.fit`` would do, a step at a time.

    A fit is a series of runs: each member's attempts, then its refit. Several candidates take turns
    as they race, and their refits come last. The trainer takes the runs in
    order on the calling thread, and stepping to the end gives the same bits as ``fit``. The
    estimator is left as it is; `to_estimator` makes a fitted one. Its ``callbacks`` are called.

    Parameters
    ----------
    estimator : MLPClassifier or MLPRegressor
        Its settings are used. To go on from its fitted weights, see `from_estimator`.
    X, y, sample_weight, X_val, y_val, sample_weight_val, groups
        As in ``fit``. The trainer may keep them without a copy, so leave them unchanged.

    Notes
    -----
    ``n_jobs`` and the callbacks of scikit-learn's ``set_callbacks`` are not used, and ``max_time``
    gets a warning. Ctrl-C waits for the end of a step, so a trainer can go on after it.

    A `Checkpoint` knows only the settings and the data, not what was done by hand. Give a trainer
    its own folder, or ``fit`` will take those files for its own.

    L-BFGS has only `run_attempt`, and no state in the middle of one, because SciPy runs its loop.
    Neither it nor Levenberg-Marquardt has `apply`; assign to `weights` instead.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmlp import MLPClassifier, Trainer
    >>> X, y = load_iris(return_X_y=True)
    >>> trainer = Trainer(MLPClassifier(n_members=1, max_iter=20, random_state=0), X, y)
    >>> while not trainer.done:
    ...     loss = trainer.apply(trainer.gradient().clip(-1, 1))
    >>> trainer.to_estimator().predict(X[:2])
    array([0, 0])
    """

    def __init__(
        self,
        estimator: Any,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Table | None = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> None:
        if not isinstance(estimator, BaseMLP):
            raise TypeError(
                f"Trainer steps skmlp's MLPClassifier and MLPRegressor, not {estimator!r}. "
                "An evolved estimator is steered with callbacks."
            )
        # Later changes to the estimator's parameters or weights must not reach the trainer.
        earlier = estimator._fitted().copy() if estimator.__sklearn_is_fitted__() else None
        self._estimator = estimator._with(earlier)
        arguments = Arguments(X, y, sample_weight, X_val, y_val, sample_weight_val, groups)
        self._call = replace(self._estimator._call(arguments), stepped=True)
        self._warm_start = estimator.warm_start  # what its estimators get back
        self._prepare()
        self._stepper.job.emit("on_fit_begin")
        self._stepper.start()

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Table, y: Any, sample_weight: Any = None, **fit_params: Any
    ) -> Self:
        """Go on from a fitted estimator, as ``fit`` does with ``warm_start=True``.

        Parameters
        ----------
        estimator : MLPClassifier or MLPRegressor
            Its weights, transformers and optimizer state are kept. It is not changed.
        X, y, sample_weight, **fit_params
            As in ``fit``.

        Returns
        -------
        trainer : Trainer
        """
        check_is_fitted(estimator)
        trainer = cls(
            copy(estimator).set_params(warm_start=True), X, y, sample_weight, **fit_params
        )
        trainer._warm_start = estimator.warm_start
        return trainer

    def _prepare(self, origin: Origin | None = None) -> None:
        self._setup = prepare(self._call, origin)
        self._go_to_start()

    def _go_to_start(self) -> None:
        self._race = Race.start(self._setup)
        self._stepper = Stepper(self._race, self._conclude)
        self._computed: tuple[NDArray, tuple[float, float]] | None = None

    def _conclude(self) -> None:
        try:
            estimator = self.to_estimator()
            self._setup.finish(estimator._fitted())
            self._setup.announce(estimator)
        finally:
            self._setup.close()

    @property
    def _run(self) -> Run:
        return self._stepper.run

    @property
    def _space(self) -> Workspace:
        return self._stepper.run.space

    # Where it stands

    @property
    def status(self) -> TrainingState:
        """The current run as a callback sees it: member, attempt, epoch, loss, history and more."""
        return TrainingState(self._run.events)

    @property
    def attempt_over(self) -> bool:
        """Whether the current run has ended. A further step then begins the next one."""
        return self._stepper.ended

    @property
    def done(self) -> bool:
        """Whether the last run has ended."""
        return self._stepper.done

    # Training

    def step(self, n_updates: int = 1) -> float:
        """Make some updates, or fewer if the run ends. With ``solver="lm"`` each is an iteration.

        An epoch that is complete is validated and recorded, as in ``fit``.

        Parameters
        ----------
        n_updates : int, default=1

        Returns
        -------
        loss : float
            Of the last batch, with its penalty.
        """
        n_updates, run = check_integer("n_updates", n_updates), self._run_to_step("step")
        target = run.progress.update + n_updates
        while not self.attempt_over and run.progress.update < target:
            self._advance(target - run.progress.update)
        return run.state.batch_loss

    def run_epoch(self) -> float:
        """Train to the end of the epoch.

        Returns
        -------
        loss : float
            The epoch's training loss, with its penalty.
        """
        run = self._run_to_step("run_epoch")
        epoch = run.progress.epoch
        while not self.attempt_over and run.progress.epoch == epoch:
            self._advance(None)
        return run.progress.loss

    def run_attempt(self) -> None:
        """Train until the run ends."""
        self._stepper.require_run()
        while not self.attempt_over:
            self._advance(None)

    def next_attempt(self) -> bool:
        """Begin the next run: another attempt, the refit, or the next member.

        A run that is still going is ended first, and competes with its best weights so far.

        Returns
        -------
        begun : bool
            False if there was none left.
        """
        if not self.attempt_over:
            self.status.stop("skipped", scope="attempt")
            self._advance(0)
        if self.done:
            return False
        self._stepper.start()
        return True

    def finish(self) -> Any:
        """Train to the end of the fit.

        Returns
        -------
        estimator : estimator
            As from `to_estimator`.
        """
        while not self.done:
            self.run_attempt()
        return self.to_estimator()

    def validate(self) -> float:
        """Validate now. The weights are kept if they are the best so far.

        Returns
        -------
        score : float
            Greater is better.
        """
        self._rows("validation")
        if not self.attempt_over:
            self._run.state.wants_validation = True
            self._stepper.step(0)
        return self._run.progress.score

    def _run_to_step(self, method: str) -> Run:
        if not self._run.solver.resumable:
            raise ValueError(
                f"{method} is not available with L-BFGS, whose loop is SciPy's. Use run_attempt, "
                "and a callback to watch its iterations."
            )
        return self._stepper.require_run()

    def _advance(self, max_updates: int | None) -> None:
        self._computed = None
        self._stepper.step(max_updates)

    # The parts of an update

    @property
    def batch_indices(self) -> NDArray:
        """The positions in X of the next update's rows."""
        data, _, rows = self._rows("batch")
        weights = self._call.arguments.sample_weight
        if data is not self._space.loaded.data:
            raise ValueError("This refit mixes the rows of X and X_val, so they have no positions.")
        if len(data.y) < inputs.n_rows_of(inputs.indexable(self._call.arguments.X)):
            return np.flatnonzero(np.asarray(weights))[rows]  # Rows of weight zero were dropped.
        return rows.copy()

    def forward(self, rows: str = "batch") -> NDArray:
        """Compute the network's outputs, without dropout. Nothing changes.

        Parameters
        ----------
        rows : {"batch", "training", "validation"}, default="batch"
            The next update's rows, or all of this run's training or validation rows.

        Returns
        -------
        outputs : ndarray of shape (n_rows, n_outputs)
            Before the softmax, the link and the inverse of the target transformer.
        """
        subset = self._rows(rows)  # It may begin the next run.
        return self._space.outputs(subset)

    def loss(self, rows: str = "batch") -> float:
        """Compute the mean loss, without dropout or penalty. Nothing changes.

        Parameters
        ----------
        rows : {"batch", "training", "validation"}, default="batch"

        Returns
        -------
        loss : float
        """
        subset = self._rows(rows)
        return self._space.loss(subset)

    def gradient(self) -> NDArray:
        """Compute the gradient of the next update. The weights do not change.

        Returns
        -------
        gradient : ndarray of shape (n_parameters,)
            Of the batch's mean loss plus the penalty, under that update's dropout masks and before
            clipping. It is 0 for frozen parameters. `split` names its parts.
        """
        rows, run = self._rows("batch").rows, self._run
        if self._computed is None:
            with self._interruptible():
                if isinstance(run.solver, BatchSolver) and not self.done:
                    costs = run.solver.next_gradient()
                else:  # A run that has ended no longer asks its callbacks whether to go on.
                    costs = run.space.gradient(rows, None if self.done else run.events.check)
            self._computed = run.space.engine.read("gradient").copy(), costs
        return self._computed[0].copy()

    def apply(self, gradient: Any = None) -> float:
        """Make the next update from a gradient: clip, decay, step, and limit the norms.

        Parameters
        ----------
        gradient : array-like of shape (n_parameters,), default=None
            By default, that of `gradient`.

        Returns
        -------
        loss : float
            Of the batch before the update, with its penalty.
        """
        if not isinstance(self._run.solver, BatchSolver):
            raise ValueError(
                "apply needs a solver that follows a learning rate, not L-BFGS or "
                "Levenberg-Marquardt. To take a step of your own, assign to weights."
            )
        self._stepper.require_run()
        own = self.gradient()
        run, chosen = self._run, own if gradient is None else self._flat("gradient", gradient)
        assert isinstance(run.solver, BatchSolver) and self._computed is not None
        for name, part in self.split(chosen).items():
            if name in run.state.frozen:
                part[...] = 0
        run.space.engine.write("gradient", chosen)
        run.solver.prepared = self._computed[1]
        self._advance(1)
        return run.state.batch_loss

    def gauss_newton(self) -> tuple[NDArray, NDArray]:
        """Compute the Gauss-Newton matrix on all training rows, without dropout. Nothing changes.

        Returns
        -------
        matrix : ndarray of shape (n_parameters, n_parameters)
        gradient : ndarray of shape (n_parameters,)
            Both are of the mean loss plus the penalty, in float64.
        """
        with np.errstate(all="ignore"):
            return gauss_newton(self._space)

    def _rows(self, which: str) -> Subset:
        if check_choice("rows", which, ("batch", "training", "validation")) == "batch":
            solver = (self._run if self.done else self._stepper.require_run()).solver
            return self._space.training(
                solver.next_rows(1) if isinstance(solver, BatchSolver) else None
            )
        subset = self._space.training() if which == "training" else self._space.validation
        if subset is None:
            raise ValueError("This run has no validation rows. Set early_stopping or pass X_val.")
        return subset

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """A computation that asks the callbacks whether to go on."""
        try:
            with np.errstate(all="ignore"):
                yield
        except Paused:
            self._advance(0)  # This raises a callback's exception, or ends the run.
            raise RuntimeError(f"The run was stopped ({self.status.stop_reason}).") from None

    # Parameters

    @property
    def parameter_names(self) -> list[str]:
        """The names of the network's arrays, in the order in which flat vectors hold them."""
        return [block.name for block in self._space.engine.network.blocks]

    @property
    def weights(self) -> NDArray:
        """A flat copy of the current weights. Assign to it to replace them."""
        return self._space.engine.read("weights").copy()

    @weights.setter
    def weights(self, values: Any) -> None:
        run = self._run
        if self.attempt_over:
            raise RuntimeError("This run has ended, so new weights would have no effect.")
        run.space.engine.write("weights", self._flat("weights", values))
        run.state.average = self._computed = None
        run.monitor.scored = False

    def split(self, flat: NDArray) -> dict[str, NDArray]:
        """Name the parts of a flat vector.

        Parameters
        ----------
        flat : ndarray of shape (n_parameters,)
            Such as `weights` or a `gradient`.

        Returns
        -------
        arrays : dict of str to ndarray
            Shaped views: writing into them changes ``flat``.
        """
        self._check_shape("flat", flat)
        return self._space.engine.network.split(np.asarray(flat))

    def _check_shape(self, name: str, values: Any) -> None:
        if np.shape(values) != (shape := (self._space.engine.network.n_parameters,)):
            raise ValueError(f"{name} must have shape {shape}, not {np.shape(values)}.")

    def _flat(self, name: str, values: Any) -> NDArray:
        self._check_shape(name, values)
        with np.errstate(over="ignore"):
            flat = np.array(values, dtype=self._space.plan.dtype)
        if not math.isfinite(np.abs(flat).max()):
            part = next(k for k, v in self.split(flat).items() if not np.isfinite(v).all())
            raise ValueError(f"{name} is not finite, first in {part}.")
        return flat

    @property
    def frozen(self) -> list[str]:
        """The names of the frozen arrays."""
        return [name for name in self.parameter_names if name in self._stepper.frozen]

    def freeze(self, *patterns: str) -> Self:
        """Keep some arrays, and their optimizer state, as they are: in this run and the later ones.

        Momentum, decay, norm limits and calibration do not move them either.

        Parameters
        ----------
        *patterns : str
            Names from `parameter_names`, or patterns such as ``"intercept_*"``. With none, all.

        Returns
        -------
        self : Trainer
        """
        return self._set_frozen(self._stepper.frozen | self._matching(patterns))

    def unfreeze(self, *patterns: str) -> Self:
        """Train some frozen arrays again.

        Parameters
        ----------
        *patterns : str
            As in `freeze`. With none, all.

        Returns
        -------
        self : Trainer
        """
        return self._set_frozen(self._stepper.frozen - self._matching(patterns))

    def _matching(self, patterns: tuple[str, ...]) -> frozenset[str]:
        found: set[str] = set()
        for pattern in patterns or ("*",):
            names = self.parameter_names
            if not (
                isinstance(pattern, str) and (hits := [n for n in names if fnmatchcase(n, pattern)])
            ):
                raise ValueError(f"{pattern!r} matches none of the parameters {names}.")
            found.update(hits)
        return frozenset(found)

    def _set_frozen(self, names: frozenset[str]) -> Self:
        self._stepper.frozen, self._computed = names, None
        self._space.freeze(names)
        return self

    # Out and in

    def to_estimator(self) -> Any:
        """Make the estimator that ``fit`` would give if it ended now. Training can go on.

        It has each begun member's best weights. For the current ones, use ``status.estimator()``.

        Returns
        -------
        estimator : estimator
            It shares no weights with the trainer.
        """
        standings = self._race.standings(None if self.done else self._stepper.members())
        model = assemble(self._setup, standings).copy()
        return self._estimator._with(model).set_params(warm_start=self._warm_start)

    def get_state(self) -> dict[str, Any]:
        """Copy out all that training has changed, at any moment between two updates.

        Returns
        -------
        state : dict
            Versioned plain state for `set_state`. It can be pickled. It holds the folds and the
            fitted encoders, but no rows.
        """
        if not (self._run.solver.resumable or self.attempt_over or not self._run.progress.update):
            raise ValueError("L-BFGS has no state in the middle of an attempt.")
        origin = self._setup.context.origin
        return {
            "format_version": FORMAT_VERSION,
            "call": self._fingerprint(origin.format),
            "job": self._setup.digests(with_rows=True),
            "decisions": deepcopy(to_plain(origin.decisions.values)),
            "seed": self._stepper.job.seed,
            "runs": deepcopy(to_plain(self._stepper.state())),
        }

    def set_state(self, state: dict[str, Any]) -> Self:
        """Go to a state that a trainer with the same settings and data has given.

        Parameters
        ----------
        state : dict
            From `get_state`. It is not changed, and can be used again.

        Returns
        -------
        self : Trainer
        """
        check_version(state.get("format_version"), "Trainer state")
        own = self._setup.context.origin
        found = next((f for f in FORMATS if state["call"] == self._fingerprint(f)), None)
        seeded = isinstance(self._estimator.random_state, Integral)
        if found is None or (seeded and state["seed"] != own.seed):
            raise ValueError("This state comes from a trainer with other settings or data.")
        before = dict(vars(self))
        decisions = Decisions(from_plain(deepcopy(state.get("decisions", {}))))
        origin = Origin(state["seed"], found, decisions)
        if not origin.resembles(own) or mismatch(state["job"], self._setup.digests(with_rows=True)):
            self._prepare(origin)
        if fault := mismatch(state["job"], self._setup.digests(with_rows=True)):
            vars(self).update(before)
            raise ValueError(f"This state {fault}.")
        self._go_to_start()
        self._stepper.restore(from_plain(deepcopy(state["runs"])))
        return self

    @cached_property
    def _data_digest(self) -> str:
        return digest_of_arguments(self._call)

    def _fingerprint(self, saved: SavedFormat) -> str:
        return saved.of_call(self._estimator, self._data_digest, self._call.earlier)

    def __repr__(self) -> str:
        status = self.status
        place = "refit" if status.refit else f"attempt {status.attempt}"
        return (
            f"<Trainer of {type(self._estimator).__name__}: member {status.member}, {place}, "
            f"epoch {status.epoch}, update {status.update}{', done' * self.done}>"
        )
