"""What happens between epochs: the record, validation, the best weights, and the rules to stop."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from skmlp._base.typing import NDArray
from skmlp._model import history
from skmlp._training.divergence import WEIGHT_LIMIT, DivergenceError, advice, diagnose
from skmlp._training.events import Events

#: The share of the best score's size that overshooting may lose.
_MOST_LOST = 0.2


class Monitor:
    """Scores a run's epochs, and can fall back on the best."""

    #: False from when the weights are replaced from outside until they are validated.
    scored = True

    # What a solver may set:
    #: Whether a training loss that no longer falls ends the run.
    stops_on_training_loss = True
    #: The validation score of the engine's weights, where the solver has it already.
    known_score: float | None = None
    #: Further cells for each new row of the history.
    cells: Mapping[str, float] = {}

    def __init__(self, events: Events) -> None:
        self.events, self.space = events, events.space
        self.plan, self.state, self.progress = (
            self.space.plan,
            self.space.state,
            self.space.progress,
        )

    def end_epoch(
        self, loss: float, n_rows: int, review: Callable[[str | None], str | None] | None = None
    ) -> None:
        """Check, validate and record an epoch over ``n_rows`` rows, and decide whether to go on.

        ``review`` has the last word on the reason to stop, unless a callback has given one.
        """
        space, progress, plan = self.space, self.progress, self.plan
        if not space.engine.largest_weight() < WEIGHT_LIMIT:
            raise self.divergence(space.rows)
        last = progress.n_iter + 1 >= space.max_iter or progress.stop_reason is not None
        due = last or (progress.n_iter + 1) % plan.validation_interval == 0
        average = self._next_average()
        score = self._score(average) if due and space.validation else None

        self.state.average = average
        self._count_epoch(loss, n_rows)
        if score is not None:
            progress.stale_epochs += plan.validation_interval
            self._record_score(score, in_history=True)
        elif not space.validation:
            gained = loss <= progress.best_loss - plan.tol
            progress.stale_epochs = 0 if gained else progress.stale_epochs + 1
            if loss < progress.best_loss:
                progress.best_loss = loss
                if plan.n_init > 1 and not space.spec.is_refit:
                    self._keep_as_best()
                self.events.emit("on_new_best")
        if not progress.stop_reason:
            reason = self._reason_to_stop()
            progress.stop_reason = review(reason) if review else reason
        self.events.emit("on_epoch_end")

    def _next_average(self) -> NDArray | None:
        """The mean of the weights at the ends of about the last share of the epochs so far."""
        if not self.plan.averaging:
            return None
        weights, average = self.space.engine.read("weights"), self.state.average
        span = self.plan.averaging * (self.progress.n_iter + 1)
        if average is None or span <= 1:
            return weights.copy()
        return average + (weights - average) / span

    def _count_epoch(self, loss: float, n_rows: int) -> None:
        progress = self.progress
        progress.epoch += 1
        progress.clock_epoch += 1
        progress.n_iter += 1
        progress.samples += n_rows
        progress.clock_samples += n_rows
        progress.loss, seconds = loss, progress.seconds
        gflops = 6e-9 * self.space.row_work * n_rows / seconds if seconds else math.nan
        self._add_row(loss=loss, learning_rate=progress.rate, seconds=seconds, gflops=gflops)
        progress.offset, progress.summed_loss, progress.seconds = 0, 0.0, 0.0

    def _add_row(self, **row: float) -> None:
        spec, progress = self.space.spec, self.progress
        row |= {"candidate": spec.task.candidate, "member": spec.task.index, "refit": spec.is_refit}
        row |= {"attempt": progress.attempt, "epoch": progress.epoch}
        history.append(self.state.history, row)
        for name, value in self.cells.items():
            history.set_last(self.state.history, name, value)

    def _reason_to_stop(self) -> str | None:
        space, progress, plan = self.space, self.progress, self.plan
        watched = space.validation or self.stops_on_training_loss
        if watched and progress.stale_epochs > plan.patience:
            if plan.adaptive and plan.rate * progress.plateau_factor > 1e-6:
                progress.plateau_factor /= 5
                progress.stale_epochs = 0
            elif not (space.spec.is_refit or plan.incremental):
                return "no_improvement"
        return "max_iter" if progress.n_iter >= space.max_iter else None

    # Validation

    def _score(self, weights: NDArray | None) -> float:
        """The validation score of some weights; by default, of the engine's own."""
        space, held, scorer = self.space, self.space.validation, self.space.spec.task.scorer
        assert held is not None
        if self.known_score is not None:
            return self.known_score
        check = partial(self.events.check, validating=True)
        with space.using(weights):
            if scorer.scores_by_loss:
                return space.loss(held, check, -self.plan.reported_share)
            outputs = partial(space.outputs, held, check)
            return scorer.score(outputs, space.snapshot, held.data, held.rows)

    def validate(self) -> None:
        """Validate out of turn, unless these weights have their score or there are no such rows."""
        between_epochs, scores = self.progress.offset == 0, self.state.history["validation_score"]
        known = self.scored and between_epochs and scores and not math.isnan(scores[-1])
        if self.space.validation and not known:
            score = self._score(self.state.average)
            if between_epochs and not scores:
                self._add_row()
            self._record_score(score, in_history=between_epochs)

    def validate_if_asked(self) -> None:
        """Serve a request for validation."""
        if self.state.wants_validation:
            self.validate()
            self.state.wants_validation = False

    def _record_score(self, score: float, *, in_history: bool) -> None:
        state, progress = self.state, self.progress
        progress.score, self.scored = score, True
        if in_history:
            history.set_last(state.history, "validation_score", score)
        self.events.emit("on_validation")
        score = progress.score  # A callback may have replaced it.
        state.validation_scores.append(score)
        if in_history:
            history.set_last(state.history, "validation_score", score)
        if score >= progress.best_score + self.plan.tol:
            progress.stale_epochs = 0
        if score > progress.best_score:
            progress.best_score, progress.peak_iter = score, progress.n_iter
            self._keep_as_best()
            self.events.emit("on_new_best")
        elif self.plan.overshoot:
            self._overshoot(score)

    def _overshoot(self, score: float) -> None:
        """Keep weights that come soon after the best, and do not stop while more are to come."""
        plan, progress = self.plan, self.progress
        left = (1 + plan.overshoot) * progress.peak_iter + 0.5 - progress.n_iter
        if left >= 0 and progress.best_score - score <= _MOST_LOST * abs(progress.best_score):
            self._keep_as_best()
            if left >= plan.validation_interval and progress.stale_epochs > plan.patience:
                progress.stale_epochs = int(plan.patience)

    def _keep_as_best(self) -> None:
        state, engine = self.state, self.space.engine
        under_way = int(self.progress.offset > 0)  # That epoch's row is still to come.
        state.best = engine.read("weights").copy() if state.average is None else state.average
        self.progress.best_epoch = self.progress.epoch + under_way
        state.best_row = history.length(state.history) - 1 + under_way

    # Divergence

    def divergence(self, rows: NDArray) -> DivergenceError:
        """The error for weights that failed on these rows."""
        return diagnose(self.space.engine, self.space.data, rows, self.progress.epoch + 1)

    def recover(self, error: DivergenceError) -> None:
        """End the run with its best validated weights, or raise if it has none."""
        engine, state, progress = self.space.engine, self.state, self.progress
        if state.best is None or not self.space.validation:
            raise DivergenceError(advice(str(error))) from None
        engine.write("weights", state.best)
        engine.write("slots", self.plan.fresh_slots(engine.network))
        self._count_epoch(math.nan, progress.offset)
        state.validation_scores.append(math.nan)
        progress.update, progress.stop_reason = 0, "diverged"
        progress.problem = (
            f"{error} The weights of epoch {progress.best_epoch}, the best on the validation "
            "rows, were restored. Try a lower learning rate (learning_rate_init)."
        )
