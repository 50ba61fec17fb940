"""scikit-learn's own callbacks (``set_callbacks``, from its version 1.9), as one of ours.

That protocol is experimental, and only this module knows it. The tree of tasks is fit → epoch for
a single run, and otherwise fit → attempt or refit → epoch.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skmlp._training.callback import Callback, TrainingState
from skmlp._training.plan import FitState

if TYPE_CHECKING:

    class CallbackSupport:
        """Gives an estimator ``set_callbacks``, where scikit-learn has it."""

else:
    try:
        from sklearn.callback import CallbackSupportMixin as CallbackSupport
    except ImportError:

        class CallbackSupport:
            """scikit-learn has no callbacks before its version 1.9."""


#: What scikit-learn keeps on an estimator during a fit. A copy made meanwhile must not have them.
DURING_FIT = ("_callback_fit_ctx", "_skl_callbacks_to_teardown")


def adapters(estimator: Any, arguments: Mapping[str, Any]) -> list[Callback]:
    """The adapter, if the estimator has any such callbacks."""
    return [Adapter(estimator, arguments)] if getattr(estimator, "_skl_callbacks", None) else []


class Adapter(Callback):
    """Opens and closes scikit-learn's tasks at our events."""

    def __init__(self, estimator: Any, arguments: Mapping[str, Any]) -> None:
        self.estimator = estimator
        weights = arguments.get("sample_weight")
        self.data = {
            "X": arguments.get("X"),
            "y": arguments.get("y"),
            "metadata": None if weights is None else {"sample_weight": weights},
        }
        self.root: Any = None
        #: For each run under way, its task and that of its open epoch.
        self.runs: dict[str, Any] = {}
        self.epochs: dict[str, Any] = {}

    def on_fit_begin(self, fit: FitState) -> None:
        # Members may differ, so these are only bounds, which number the tasks.
        self.runs_each = fit.n_attempts + bool(fit.params.get("refit") and not fit.incremental)
        self.single = fit.n_members * self.runs_each == 1
        self.n_epochs = 1 if fit.incremental else fit.params.get("max_iter")
        self.root = self.estimator._init_callback_context(
            max_subtasks=self.n_epochs if self.single else fit.n_members * self.runs_each,
            sequential_subtasks=self.single,
        )
        self.root.call_on_fit_task_begin(estimator=self.estimator, **self.data)

    def on_attempt_begin(self, state: TrainingState) -> None:
        run, task = state._run, self.root
        if not self.single:
            place = self.runs_each - 1 if state.refit else state.attempt
            task = self.root.subcontext(
                task_name="refit" if state.refit else "attempt",
                task_id=run.spec.task.slot * self.runs_each + place,
                max_subtasks=run.max_iter,
            )
            task.call_on_fit_task_begin(**self._arguments(state))
        self.runs[run.spec.key] = task
        self._begin_epoch(state)

    def on_epoch_end(self, state: TrainingState) -> None:
        if self._end_epoch(state):
            state.stop(scope="attempt")
        self._begin_epoch(state)

    def on_attempt_end(self, state: TrainingState) -> None:
        self._end_epoch(state)
        task = self.runs.pop(state._run.spec.key)
        if not self.single and task.call_on_fit_task_end(**self._arguments(state)):
            state.stop()

    def on_fit_end(self, fit: FitState) -> None:
        self.root.call_on_fit_task_end(
            estimator=self.estimator, reconstruction_attributes={}, **self.data
        )

    def _begin_epoch(self, state: TrainingState) -> None:
        if not state.stop_reason:
            key = state._run.spec.key
            self.epochs[key] = self.runs[key].subcontext(task_name="epoch")
            self.epochs[key].call_on_fit_task_begin(**self._arguments(state))

    def _end_epoch(self, state: TrainingState) -> bool:
        task = self.epochs.pop(state._run.spec.key, None)
        return task is not None and task.call_on_fit_task_end(**self._arguments(state))

    def _arguments(self, state: TrainingState) -> dict[str, Any]:
        # scikit-learn sets these on a copy. Replacing all of it leaves nothing of an earlier fit.
        def attributes() -> dict[str, Any]:
            return {"__dict__": vars(state.estimator())}

        return {"estimator": self.estimator, "reconstruction_attributes": attributes, **self.data}

    def _close(self) -> None:
        if self.root is not None:
            from sklearn.callback import with_callbacks

            with_callbacks(lambda _: None)(self.estimator)  # It tears them down on its way out.
