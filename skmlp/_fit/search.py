"""Which candidates a fit tries, and how far its time reaches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import joblib

from skmlp._base.checks import is_word
from skmlp._fit.call import Call
from skmlp._fit.trial import Trial, Trials
from skmlp._model.predictor import Candidate
from skmlp._params.declare import declarations
from skmlp._params.recipes.portfolio import Portfolio
from skmlp._params.resolve import Resolution
from skmlp._training.plan import TrainingJob

#: Of ``max_time``: what is kept back for weighing the candidates, and too little to begin one in.
_RESERVED, _TOO_LITTLE = 0.02, 0.04
_MOST_CANDIDATES = 10_000
#: The folds follow from these, so every candidate has those of the first.
_OF_FOLDS = ("n_members", "early_stopping")


class Search:
    """The trials of one fit. Under a time limit each is made only once there is time for it."""

    def __init__(self, trials: Trials, first: Resolution) -> None:
        self.maker, call = trials, trials.call
        self.portfolio, self.endless = Portfolio([]), False
        if call.earlier:
            self.trials = [self._continued(start) for start in call.earlier.candidates]
            self._further: Iterator[Trial] = iter(())
            self.n_candidates = len(self.trials)
            return
        self.trials = [trials.make(0, first, trials.encoded(first, None))]
        timed = first.settings.max_time is not None and not call.stepped
        changes: Sequence[Mapping[str, Any]] = [] if call.incremental else first.rivals
        if first.is_open_to_rivals and not call.incremental:
            self._seen = [first.spelled()]
            self.portfolio = first.portfolio(trials.profile, trials.seed)
            changes = self.portfolio.candidates
            self.endless = timed and self.portfolio.more is not None
        self.n_candidates = _MOST_CANDIDATES if self.endless else 1 + len(changes)
        proposals = islice(chain(changes, self.portfolio.more or ()), self.n_candidates - 1)
        self._further = self._made(proposals, listed=first.listed)
        if not timed:
            self.trials += self._further
            self.n_candidates = len(self.trials)

    def _continued(self, start: Candidate) -> Trial:
        call = self.maker.call
        assert call.earlier
        earlier = call.earlier.params_of(start)
        kept = _kept_by_stream(call, earlier)
        # A stream keeps the recipe's choices through ``kept``, apart from those unfit for it.
        changes = {k: v for k, v in start.proposed.items() if start.listed or k not in kept}
        if call.incremental and not start.listed:
            changes.pop("learning_rate_init", None)
        resolution = Resolution(call.estimator, changes, start.listed, earlier, kept)
        return self.maker.make(
            start.number, resolution, self.maker.encoded(resolution, start), start
        )

    def _made(self, proposals: Iterator[Mapping[str, Any]], *, listed: bool) -> Iterator[Trial]:
        maker, number = self.maker, 1
        for changes in proposals:
            shared = {name: maker.blank.params[name] for name in _OF_FOLDS}
            if not listed and maker.call.collective.size > 1:
                # Their search needs all rows in one process.
                changes = {k: v for k, v in changes.items() if k != "generated_features"}
            resolution = Resolution(maker.call.estimator, changes, listed, pinned=shared)
            if not (listed or next(iter(changes)) in resolution.proposed):
                continue  # The user has fixed the very thing that it was to try.
            encoded = maker.encoded(resolution, None)
            if not listed and self._is_repeat(resolution, encoded[0]):
                continue
            yield maker.make(number, resolution, encoded)
            number += 1

    def _is_repeat(self, resolution: Resolution, encoding: Any) -> bool:
        """Whether it comes to an earlier candidate, as when its search finds no column."""
        spelled = resolution.spelled()
        if all(p is encoding.preprocessor for p in self.maker.preprocessors(resolution, encoding)):
            spelled["generated_features"] = None
        if spelled in self._seen:
            return True
        self._seen = [*self._seen[-50:], spelled]
        return False

    def jobs(self, job: TrainingJob) -> Iterator[TrainingJob]:
        """``job``, which has the tasks so far, and then more for as long as the time lasts."""
        if job.deadline is None or self.n_candidates == len(self.trials):
            yield job
            return
        allowed = job.fit.params["max_time"]
        yield (job := replace(job, deadline=job.deadline - _RESERVED * allowed))
        n_workers = max(job.n_threads, joblib.effective_n_jobs(job.n_jobs or 1))
        # Ranks must agree, and they take one member at a time anyway.
        at_once = 1 if job.collective.size > 1 else math.ceil(n_workers / len(self.maker.folds))
        assert job.deadline is not None
        while not job.control.halt_reason and job.now() < job.deadline - _TOO_LITTLE * allowed:
            if not (trials := list(islice(self._further, at_once))):
                self.n_candidates = len(self.trials)
                return
            self.trials += trials
            yield replace(job, tasks=[task for trial in trials for task in trial.tasks])


def _kept_by_stream(call: Call, earlier: Mapping[str, Any]) -> set[str]:
    """The ``"auto"`` values that ``partial_fit`` takes from the call before it."""
    solver = call.estimator.solver
    if not (
        call.incremental
        and call.earlier
        and (is_word(solver, "auto") or solver == earlier["solver"])
    ):
        return set()
    # A rate that was chosen as the peak of a schedule is too high to hold constant.
    thawed = {"early_stopping"} | (set() if call.earlier.streamed else {"learning_rate_init"})
    declared = declarations(call.estimator.__class__)
    return {name for name in declared if is_word(declared[name].default, "auto")} - thawed
