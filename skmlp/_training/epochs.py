"""What happens between epochs: the record, validation, the best weights, and the rules to stop."""

import math
from typing import Any, ClassVar

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._model import history
from skmlp._training.divergence import WEIGHT_LIMIT, DivergenceError, advice, diagnose
from skmlp._training.steering import SteeredAttempt


class ScoredAttempt(SteeredAttempt):
    """An attempt that judges its epochs, and can fall back on the best."""

    #: Whether a training loss that no longer falls ends the run.
    stops_on_training_loss: ClassVar[bool] = True
    #: False from when the weights are replaced from outside until they are validated.
    scored = True

    def end_epoch(self, loss: float, n_rows: int) -> None:
        """Check, validate and record an epoch over ``n_rows`` rows, and decide whether to go on."""
        progress, plan = self.progress, self.plan
        if not self.engine.largest_weight() < WEIGHT_LIMIT:
            raise self.divergence(self.rows)
        last = progress.n_iter + 1 >= self.max_iter or progress.stop_reason is not None
        due = last or (progress.n_iter + 1) % plan.validation_interval == 0
        average = self._next_average()
        score = self._score(average) if due and self.validation_rows is not None else None

        self.average = average
        self._count_epoch(loss, n_rows)
        if score is not None:
            progress.stale_epochs += plan.validation_interval
            self._record_score(score, in_history=True)
        elif self.validation_rows is None:
            gained = loss <= progress.best_loss - plan.tol
            progress.stale_epochs = 0 if gained else progress.stale_epochs + 1
            if loss < progress.best_loss:
                progress.best_loss = loss
                if plan.n_init > 1 and not self.is_refit:
                    self._keep_as_best()
                self.emit("on_new_best")
        progress.stop_reason = progress.stop_reason or self._reason_to_stop()
        self.emit("on_epoch_end")

    def _next_average(self) -> NDArray | None:
        """The mean of the weights at the ends of about the last share of the epochs so far."""
        if not self.plan.averaging:
            return None
        weights = self.engine.read("weights")
        span = self.plan.averaging * (self.progress.n_iter + 1)
        if self.average is None or span <= 1:
            return weights.copy()
        return self.average + (weights - self.average) / span

    def _count_epoch(self, loss: float, n_rows: int) -> None:
        progress = self.progress
        progress.epoch += 1
        progress.clock_epoch += 1
        progress.n_iter += 1
        progress.samples += n_rows
        progress.clock_samples += n_rows
        progress.loss, seconds = loss, progress.seconds
        gflops = 6e-9 * self.row_work * n_rows / seconds if seconds else math.nan
        self._add_row(loss=loss, learning_rate=progress.rate, seconds=seconds, gflops=gflops)
        progress.offset, progress.summed_loss, progress.seconds = 0, 0.0, 0.0

    def _add_row(self, **figures: float) -> None:
        place = {"member": self.index, "attempt": self.progress.attempt, "refit": self.is_refit}
        history.append(self.history, {**place, "epoch": self.progress.epoch, **figures})

    def _reason_to_stop(self) -> str | None:
        progress, plan = self.progress, self.plan
        watched = self.validation_rows is not None or self.stops_on_training_loss
        if watched and progress.stale_epochs > plan.patience:
            if plan.adaptive and plan.rate * progress.plateau_factor > 1e-6:
                progress.plateau_factor /= 5
                progress.stale_epochs = 0
            elif not (self.is_refit or plan.incremental):
                return "no_improvement"
        return "max_iter" if progress.n_iter >= self.max_iter else None

    # Validation

    def outputs(self, staged: Any, rows: NDArray) -> NDArray:
        """Raw outputs of any number of rows."""
        return np.concatenate([self.engine.outputs(staged, rows[p]) for p in self.pieces(rows)])

    def _score(self, weights: NDArray | None) -> float:
        """The validation score of some weights; by default, of the engine's own."""
        current = None if weights is None else self.engine.read("weights").copy()
        try:
            self._validating = True
            if weights is not None:
                self.engine.write("weights", weights)
            return self._score_engine()
        finally:
            self._validating = False
            if current is not None:
                self.engine.write("weights", current)

    def _score_engine(self) -> float:
        rows, staged, host = self.validation_rows, self.staged_validation, self.job.host
        assert rows is not None
        if host.scores_by_loss:
            summed = sum(self.engine.loss(staged, rows[piece]) for piece in self.pieces(rows))
            return -self.plan.reported_share * summed / self.engine.total_weight(staged, rows)
        data = self.job.validation_data or self.data
        return host.score(lambda: self.outputs(staged, rows), self.snapshot, data, rows)

    def _validate_on_request(self) -> None:
        progress = self.progress
        if self.validation_rows is None:
            return
        between_epochs = progress.offset == 0
        scores = self.history["validation_score"]
        if self.scored and between_epochs and scores and not math.isnan(scores[-1]):
            return  # These weights have their score.
        score = self._score(self.average)
        if between_epochs and not scores:
            self._add_row()
        self._record_score(score, in_history=between_epochs)

    def _record_score(self, score: float, *, in_history: bool) -> None:
        progress = self.progress
        progress.score, self.scored = score, True
        if in_history:
            history.set_last(self.history, "validation_score", score)
        self.emit("on_validation")
        score = progress.score  # A callback may have replaced it.
        self.validation_scores.append(score)
        if in_history:
            history.set_last(self.history, "validation_score", score)
        if score >= progress.best_score + self.plan.tol:
            progress.stale_epochs = 0
        if score > progress.best_score:
            progress.best_score = score
            self._keep_as_best()
            self.emit("on_new_best")

    def _keep_as_best(self) -> None:
        under_way = int(self.progress.offset > 0)  # That epoch's row is still to come.
        self.best = self.engine.read("weights").copy() if self.average is None else self.average
        self.progress.best_epoch = self.progress.epoch + under_way
        self.best_row = history.length(self.history) - 1 + under_way

    # Divergence

    def divergence(self, rows: NDArray) -> DivergenceError:
        """The error for weights that failed on these rows."""
        return DivergenceError(diagnose(self.engine, self.data, rows, self.progress.epoch + 1))

    def _recover(self, description: str) -> None:
        progress = self.progress
        if self.best is None or self.validation_rows is None:
            raise DivergenceError(advice(description)) from None
        self.engine.write("weights", self.best)
        self.engine.write("slots", self._fresh_slots())
        self._count_epoch(math.nan, progress.offset)
        self.validation_scores.append(math.nan)
        progress.update, progress.stop_reason = 0, "diverged"
        progress.problem = (
            f"{description} The weights of epoch {progress.best_epoch}, the best on the validation "
            "rows, were restored. Try a lower learning rate (learning_rate_init)."
        )
