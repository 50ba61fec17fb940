"""Scoring trained candidates on the rows that they held out: those of X, or those of X_val."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._data.shards import Sharded
from skmlp._data.target import Target
from skmlp._data.values import Values
from skmlp._engine.losses import LOSSES
from skmlp._engine.settings import LossSettings
from skmlp._fit.encoding import EncodedRows, Encoding
from skmlp._fit.intervals import HeldOut, match_quantiles
from skmlp._fit.pooling import pooled
from skmlp._fit.scoring import Scorer, is_own_function
from skmlp._fit.setup import Setup
from skmlp._fit.splitting import Splitting
from skmlp._fit.trials import Trial
from skmlp._model.intervals import learns_quantiles
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate, OtherRowsError
from skmlp._model.selection import choose_weights
from skmlp._params import validators
from skmlp.preprocessing import AffineScaler
from skmlp.preprocessing._input.indexing import take_rows


@dataclass(frozen=True, eq=False)
class Entry:
    """A candidate that has been trained, as far as time allowed."""

    candidate: Candidate
    encoding: Encoding
    seconds: float
    size: float  # the weights of one member
    score: float = math.nan
    #: For each row that is judged, the mean prediction of the members that held it out; else NaN.
    predictions: NDArray | None = None
    held_out: HeldOut = ()  # kept if its members have learned quantiles


class Standings(NamedTuple):
    """How a fit stands, or how it has ended."""

    entries: list[Entry]  # one for each candidate that has been proposed
    weights: NDArray | None  # once they are settled
    stop_reason: str | None  # what has cut a search among several short


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores predictions. The first candidate's loss and scoring count for all, as a rule."""

    target: Target
    rows: EncodedRows
    y: NDArray  # encoded
    weights: NDArray | None
    loss: LossSettings
    reported_share: float  # as in `Plan`
    scorer: Scorer
    max_size: float | None
    caution: float  # as in `choose_weights`
    seed: int

    @classmethod
    def of(cls, setup: Setup) -> "Judge":
        """The judge of one fit."""
        first, task = setup.splitting.first, setup.lineup.trials[0].task(0)
        target, rows = first.encoding.target, first.encoding.judged
        places = slice(None) if rows.places is None else rows.places
        weights = None if rows.data.weights is None else rows.data.weights[places]
        loss, scorer = target.loss_settings(first.params.settings.loss), cast(Scorer, task.scorer)
        share, seed = task.plan.reported_share, setup.context.seed
        if isinstance(target, Values) and target.averaged and setup.lineup.n_planned > 1:
            # A candidate's QuantileMean would judge the others' means as if they were medians.
            own = validators.loss("loss", setup.context.call.estimator.get_params()["loss"])
            if target.loss_settings(own).name == "squared_error":
                target, loss = target.under(own), target.loss_settings(own)
                share = 1 / target.n_targets
        max_size = setup.splitting.params.get("max_size")
        y, caution = rows.data.y[places], setup.context.defaults.caution
        return cls(target, rows, y, weights, loss, share, scorer, max_size, caution, seed)

    def score(self, predictions: NDArray) -> float:
        """What ``scoring`` says of the rows that have a prediction."""
        rows = np.flatnonzero(np.isfinite(predictions).reshape(len(predictions), -1).all(axis=1))
        weights = None if self.weights is None else self.weights[rows].astype(np.float64)
        if not len(rows):
            return math.nan
        with np.errstate(all="ignore"):
            if self.scorer.scores_by_loss:
                losses = self._losses(self.y[rows], predictions[rows])
                return -self.reported_share * float(np.average(losses, weights=weights))
            dataset, raw = self.rows.dataset, self.target.outputs(predictions[rows])
        X = None
        if callable(self.scorer.scoring) and not isinstance(dataset.X, Sharded):
            X = take_rows(dataset.X, rows if dataset.kept is None else dataset.kept[rows])
        try:
            return self.scorer.of_known(raw, dataset.y[rows], weights, X)
        except OtherRowsError:  # It predicts rows of its own choosing, which only a network can.
            return math.nan

    def _losses(self, y: NDArray, predictions: NDArray) -> NDArray:
        if isinstance(self.target, Values):
            predictions = predictions.reshape(len(y), self.target.n_targets, -1)
        loss, raw = self.loss, self.target.outputs(predictions)
        if loss.custom is not None:
            return loss.custom(y.astype(np.float64), raw)[0]
        return LOSSES[loss.name](np, raw, y.astype(np.float64), loss.parameter, loss.constants)[0]

    @property
    def predicts_means(self) -> bool:
        """Whether they predict probabilities or means, which squares and totals can judge."""
        if not isinstance(self.target, Values):
            return True
        of_mean = self.loss.name in ("squared_error", "poisson", "gamma", "tweedie")
        affine = isinstance(self.target.transformer, AffineScaler | None)
        return affine and (of_mean or self.target.averaged)

    def flat(self, predictions: NDArray) -> NDArray:
        """As `selection` takes them: one column for two classes."""
        if self.target.task == "binary":
            return predictions[:, -1:]
        return predictions.reshape(len(predictions), -1)

    def truth(self) -> NDArray:
        """y in the units of the predictions, with any outliers cut as in training."""
        y = self.target.decode(self.y) if isinstance(self.target, Values) else self.y
        return y.reshape(len(y), -1).astype(np.float64)

    def most_size(self, entries: list[Entry]) -> float:
        """What ``max_size`` allows the sizes in a blend to add up to. The first sets the unit."""
        if self.max_size is None:
            return math.inf
        in_order = sorted(entries, key=lambda entry: entry.candidate.number)
        return self.max_size * next((entry.size for entry in in_order if entry.size), 0) + 1e-6

    def weigh(self, entries: list[Entry], most_size: float) -> NDArray:
        """A weight for each. Without held-out rows they are equal."""
        weights = np.array([float(bool(entry.candidate.members)) for entry in entries])
        predictions = {
            k: self.flat(e.predictions) for k, e in enumerate(entries) if e.predictions is not None
        }
        if not predictions or np.count_nonzero(weights) == 1:
            return weights / weights.sum()
        link = self.target.out_activation
        usual = self.predicts_means and link != "exp"
        y, loss = (self.truth(), None) if usual else (self.y, self._losses)
        sizes = np.array([entries[k].size / most_size for k in predictions])
        weights[:] = 0
        with np.errstate(all="ignore"):
            weights[[*predictions]] = choose_weights(
                [*predictions.values()],
                y,
                link,
                self.weights,
                loss=loss,
                sizes=sizes,
                caution=self.caution,
                seed=self.seed,
            )
        return weights


def entry_of(setup: Setup, judge: Judge, trial: Trial, members: Mapping[int, Member]) -> Entry:
    """Score a trial by those of its members that there are, by slot. They are left as they were."""
    own = {}
    for place, slot in enumerate(trial.slots):
        start = trial.draft.start.members[place] if trial.draft.start else None
        if slot in members:
            own[slot] = members[slot].view()
            if start:
                own[slot].follow(start if setup.context.call.incremental else start.view())
        elif start:  # It has not had its turn, and stays as it was.
            own[slot] = start.copy()
    candidate, encoding, splitting = trial.trained(own), trial.draft.encoding, setup.splitting
    size = sum(member.network.n_parameters for member in own.values()) / max(len(own), 1)
    entry = Entry(candidate, encoding, sum(member.seconds for member in own.values()), size)
    if unmatched := [member for member in candidate.members if member.unmatched]:
        match_quantiles(unmatched, splitting.folds, encoding)
    held_out = list(_held_out(candidate, splitting))
    with np.errstate(all="ignore"):
        parts = (
            (rows, candidate.target.predictions(raw.astype(np.float64))) for rows, raw in held_out
        )
        predictions = pooled(parts, len(judge.y))
    if isinstance(candidate.target, Values) and learns_quantiles(candidate.target):
        entry = replace(entry, held_out=held_out)
    for member in candidate.members:
        member.held_out, member.seconds = None, 0.0
    if predictions is None:
        return entry
    # A user's function may count its calls or look into the model, so it is spared one.
    if setup.lineup.n_planned == 1 and is_own_function(judge.scorer.scoring):
        return replace(entry, predictions=predictions, score=_mean_score(candidate, splitting))
    return replace(entry, predictions=predictions, score=judge.score(predictions))


def _held_out(candidate: Candidate, splitting: Splitting) -> Iterator[tuple[NDArray, NDArray]]:
    for member in candidate.members:
        raw, rows = member.held_out, splitting.fold_of(member.index).validation
        if raw is not None and rows is not None and np.isfinite(raw).all():
            yield rows, raw


def _mean_score(candidate: Candidate, splitting: Splitting) -> float:
    """The mean of the members' own scores, by the size of their folds."""
    held = (splitting.fold_of(member.index).validation for member in candidate.members)
    scores = [member.progress.best_score for member in candidate.members]
    return float(np.average(scores, weights=[0 if rows is None else len(rows) for rows in held]))
