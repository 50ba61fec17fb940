"""From trained candidates to one model: out-of-fold predictions, weights and a calibration."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from skmlp._base.indexing import take_rows
from skmlp._base.typing import NDArray
from skmlp._data import inputs
from skmlp._data.shards import Sharded
from skmlp._data.values import Values
from skmlp._engine.losses import LOSSES
from skmlp._fit.encoding import Encoding
from skmlp._fit.intervals import fit_intervals, match_quantiles
from skmlp._fit.scoring import Scorer, is_own_function
from skmlp._fit.trial import Trial, Trials
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate, OtherRowsError, OutOfFold, Predictor
from skmlp._model.selection import Calibration, choose_weights, fit_calibration
from skmlp._training.plan import MemberTask
from skmlp.preprocessing import AffineScaler


@dataclass(eq=False)
class Entry:
    """A candidate that has been trained, as far as time allowed."""

    candidate: Candidate
    encoding: Encoding
    seconds: float
    score: float = math.nan
    #: For each row that is judged, the mean answer of the members that held it out; else NaN.
    answers: NDArray | None = None


class Blender:
    """Judges candidates on the rows that they held out: those of X, or those of X_val.

    The first candidate's loss and scoring count for all.
    """

    def __init__(self, trials: Trials, first: Trial, n_candidates: int) -> None:
        self.trials, self.target = trials, first.encoding.target
        self.settings, self.scorer = first.resolution.settings, cast(Scorer, first.tasks[0].scorer)
        self.judged = judged = first.encoding.validation or first.encoding.training
        places = slice(None) if judged.places is None else judged.places
        self.y = judged.data.y[places]
        self.weights = None if judged.data.weights is None else judged.data.weights[places]
        self.loss = self.target.loss_settings(self.settings.loss)
        # A user's function may count its calls or look into the model, so it is spared one.
        self._by_folds = n_candidates == 1 and is_own_function(self.settings.scoring)
        self.share = first.tasks[0].plan.reported_share

    def entry(self, trial: Trial, members: Mapping[MemberTask, Member]) -> Entry:
        """Score a candidate. Its members give up their held-out outputs."""
        candidate, folds = trial.trained(members), self.trials.folds
        entry = Entry(candidate, trial.encoding, sum(m.seconds for m in candidate.members))
        if unmatched := [member for member in candidate.members if member.unmatched]:
            match_quantiles(unmatched, folds, trial.encoding)
        counts, sums = np.zeros(len(self.y)), None
        for member in candidate.members:
            raw, member.held_out, member.seconds = member.held_out, None, 0.0
            rows = folds[member.index % len(folds)].validation
            if raw is not None and rows is not None and np.isfinite(raw).all():
                with np.errstate(all="ignore"):
                    answers = candidate.target.answers(raw.astype(np.float64))
                sums = np.zeros((len(counts), *answers.shape[1:])) if sums is None else sums
                # A user's splitter may hold a row out twice.
                np.add.at(sums, rows, answers)
                counts += np.bincount(rows, minlength=len(counts))
        if sums is not None:
            entry.answers = (sums.T / np.where(counts, counts, np.nan)).T
            entry.score = (
                self._mean_score(candidate) if self._by_folds else self.score(entry.answers)
            )
        return entry

    def _mean_score(self, candidate: Candidate) -> float:
        """The mean of the members' own scores, by the size of their folds."""
        folds: list[Any] = [
            self.trials.folds[m.index % len(self.trials.folds)] for m in candidate.members
        ]
        scores = [member.progress.best_score for member in candidate.members]
        return float(np.average(scores, weights=[len(fold.validation) for fold in folds]))

    def score(self, answers: NDArray) -> float:
        """What ``scoring`` says of the rows that have an answer."""
        rows = np.flatnonzero(np.isfinite(answers).reshape(len(answers), -1).all(axis=1))
        weights = None if self.weights is None else self.weights[rows].astype(np.float64)
        if not len(rows):
            return math.nan
        with np.errstate(all="ignore"):
            if self.scorer.scores_by_loss:
                losses = self._losses(self.y[rows], answers[rows])
                return -self.share * float(np.average(losses, weights=weights))
            dataset, raw = self.judged.dataset, self.target.outputs(answers[rows])
        X = None
        if callable(self.settings.scoring) and not isinstance(dataset.X, Sharded):
            X = take_rows(dataset.X, rows if dataset.kept is None else dataset.kept[rows])
        try:
            return self.scorer.of_known(raw, dataset.y[rows], weights, X)
        except OtherRowsError:  # It predicts rows of its own choosing, which only a network can.
            return math.nan

    def _losses(self, y: NDArray, answers: NDArray) -> NDArray:
        loss, raw = self.loss, self.target.outputs(answers.reshape(len(y), *self._shape(answers)))
        if loss.custom is not None:
            return loss.custom(y.astype(np.float64), raw)[0]
        return LOSSES[loss.name](np, raw, y.astype(np.float64), loss.parameter, loss.constants)[0]

    def _shape(self, answers: NDArray) -> tuple[int, ...]:
        return (self.target.n_targets, -1) if isinstance(self.target, Values) else answers.shape[1:]

    # Choosing

    @property
    def _predicts_means(self) -> bool:
        """Whether the answers are probabilities or means, which squares and totals can judge."""
        if not isinstance(self.target, Values):
            return True
        of_mean = self.loss.name in ("squared_error", "poisson", "gamma", "tweedie")
        affine = isinstance(self.target.transformer, AffineScaler | None)
        return affine and (of_mean or self.target.averaged)

    def _flat(self, answers: NDArray) -> NDArray:
        """As `selection` takes them: one column for two classes."""
        return (
            answers[:, -1:] if self.target.task == "binary" else answers.reshape(len(answers), -1)
        )

    def _truth(self) -> NDArray:
        """y in the units of the answers, with any wild values cut as in training."""
        y = self.target.decode(self.y) if isinstance(self.target, Values) else self.y
        return y.reshape(len(y), -1).astype(np.float64)

    def weigh(self, entries: list[Entry], most: float | None) -> NDArray:
        """A weight for each. Without held-out rows they are equal."""
        weights = np.array([float(bool(entry.candidate.members)) for entry in entries])
        answers = {k: self._flat(e.answers) for k, e in enumerate(entries) if e.answers is not None}
        if not answers or np.count_nonzero(weights) == 1:
            return weights / weights.sum()
        link, seed = self.target.out_activation, self.trials.seed
        usual = self._predicts_means and link != "exp"
        y, loss = (self._truth(), None) if usual else (self.y, self._losses)
        weights[:] = 0
        sizes = None
        if most is not None:
            members = (entries[k].candidate.members for k in answers)
            sizes = np.array([sum(m.network.n_parameters for m in each) for each in members])
            sizes = sizes / (sizes[0] * most + 1e-6)
        with np.errstate(all="ignore"):
            weights[[*answers]] = choose_weights(
                [*answers.values()], y, link, self.weights, loss=loss, sizes=sizes, seed=seed
            )
        return weights

    def blend(self, entries: list[Entry], weights: NDArray, blank: Predictor) -> Predictor:
        """The model of the candidates that have a weight."""
        kept = [(entry, weight) for entry, weight in zip(entries, weights, strict=True) if weight]
        model = replace(blank, candidates=[replace(e.candidate, weight=float(w)) for e, w in kept])
        answers: Any = None
        if all(entry.answers is not None for entry, _ in kept):
            answers = sum(entry.answers * weight for entry, weight in kept)
            if self._wants_calibration(entries, blank) and self._predicts_means:
                model = replace(model, calibration=self._calibration(answers))
                answers = model.calibrated(answers)
        unchanged = len(kept) == 1 and model.calibration is None
        score = kept[0][0].score if unchanged or answers is None else self.score(answers)
        if isinstance(self.target, Values):
            encoding, refit = kept[0][0].encoding, model.params_of(model.candidates[0]).get("refit")
            found = fit_intervals(
                answers, encoding, self.trials.folds, bool(refit), self.trials.seed
            )
            model = replace(model, intervals=found)
        return replace(model, out_of_fold=self._out_of_fold(answers, score))

    def _wants_calibration(self, entries: list[Entry], blank: Predictor) -> bool:
        if self.target.out_activation == "exp":
            return False  # Each member meets the observed total, and so does any mean of them.
        biased = isinstance(self.target, Values) and self.target.averaged
        return bool(blank.params.get("calibration") and (len(entries) > 1 or biased))

    def _calibration(self, answers: NDArray) -> Calibration:
        link, seed = self.target.out_activation, self.trials.seed
        held = self.trials.datasets[0].offsets is not None  # A slope would scale the offsets too.
        with np.errstate(all="ignore"):
            return fit_calibration(
                self._flat(answers), self._truth(), link, self.weights, seed=seed, tilt=not held
            )

    def _out_of_fold(self, answers: NDArray | None, score: float) -> OutOfFold | None:
        training, validation = self.trials.datasets
        n_rows = inputs.n_rows_of(training.X)
        if answers is None or validation is not None:
            return None if self.settings.preset == "classic" else OutOfFold(n_rows, None, score)
        if training.kept is not None:
            answers, of_kept = np.full((n_rows, *answers.shape[1:]), np.nan), answers
            answers[training.kept] = of_kept
        return OutOfFold(n_rows, answers, score)
