"""What the trials of a fit have come to, and the model that they form."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._explain.summarizing import summarize
from skmlp._fit.blending import Blender, Entry
from skmlp._fit.search import Search
from skmlp._model.member import INTERRUPTIONS, Member
from skmlp._model.predictor import Predictor
from skmlp._training.plan import Control, MemberTask
from skmlp.preprocessing._sharing import share

#: A long search keeps the networks of about this many candidates, the likeliest to be chosen.
_MOST_HELD = 32
#: A smaller batch of a stream says too little of the others.
_FEWEST_SUMMARIZED = 16


class Results:
    """An entry for each trial that has had its turn."""

    def __init__(self, search: Search, control: Control) -> None:
        self.search, self.control, self.call = search, control, search.maker.call
        self.blender = Blender(search.maker, search.trials[0], search.n_candidates)
        self.entries: list[Entry] = []

    def add(self, members: Mapping[MemberTask, Member]) -> None:
        """Take over the members of the trials that have no entry yet."""
        # Only rank 0's history has what its callbacks logged.
        trained = self.call.collective.broadcast("the members", [*members.values()])
        members = dict(zip(members, trained, strict=True))
        for trial in self.search.trials[len(self.entries) :]:
            for task in trial.tasks:
                if task.start and task in members:
                    members[task].follow(task.start if self.call.incremental else task.start.view())
                elif task.start:  # It has not had its turn, and stays as it was.
                    members[task] = task.start.copy()
            self.entries.append(self.blender.entry(trial, members))
        held = [entry for entry in self.entries if entry.answers is not None]
        if self.search.endless and len(held) > 2 * _MOST_HELD:
            weights = self.blender.weigh(held, None)
            best_first = np.lexsort(-np.array([[entry.score for entry in held], weights]))
            for place in best_first[_MOST_HELD:]:
                held[place].answers = None
                held[place].candidate = replace(held[place].candidate, members=[])

    def predictor(self) -> Predictor:
        """The model, with a summary of the rows. A stream renews it as its length doubles."""
        model, earlier = self._model(), self.call.earlier
        training, first = self.search.trials[0].encoding.training, model.voters[0]
        if self.call.incremental:
            kept = earlier.background if earlier else None
            n_rows, seen = len(training.counted), first.member.progress.samples
            doubled = seen.bit_length() > (seen - n_rows).bit_length()
            if n_rows < _FEWEST_SUMMARIZED or (kept and not doubled):
                return replace(model, background=kept)
        y = (
            training.data.y[:, 0]
            if training.places is None
            else training.data.y[training.places, 0]
        )
        summary = summarize(training.dataset, y, first.preprocessor, training.data.X.shape[1])
        return replace(model, background=summary)

    def _model(self) -> Predictor:
        """The model. One that is trained further keeps its weights, and loses what is now stale."""
        blank, earlier, entries = self.search.maker.blank, self.call.earlier, self.entries
        candidates = [entry.candidate for entry in entries]
        blank = replace(blank, intervals="continued")  # A blend of fresh members has its own.
        if earlier:
            kept = {name: earlier.params[name] for name in earlier.params.keys() & {"candidates"}}
            return replace(
                blank, params=blank.params | kept, candidates=candidates, trials=earlier.trials
            )
        if not any(candidate.members for candidate in candidates):
            raise ValueError(next(iter(self.control.diverged.values())))
        weights = self.blender.weigh(entries, blank.params.get("max_size"))
        blank = replace(blank, params=self._params(weights), trials=self._table(weights))
        if self.call.incremental:
            return replace(blank, candidates=candidates)
        model = self.blender.blend(entries, weights, blank)
        if self.search.n_candidates > 1:
            self._note_interruption(model.voters[0].member)
        own = [voter.preprocessor for voter in model.voters]
        return model if len(set(map(id, own))) == 1 else model.with_preprocessors(share(own))

    def _note_interruption(self, first: Member) -> None:
        """It stands for the whole fit, even if the candidate that it struck was dropped."""
        members = (member for entry in self.entries for member in entry.candidate.members)
        reasons = {m.progress.stop_reason for m in members} & {*INTERRUPTIONS, "unfinished"}
        late = "max_time" if len(self.entries) < self.search.n_candidates else None
        reason = self.control.halt_reason or late or max(filter(None, reasons), default=None)
        first.progress.stop_reason = reason or first.progress.stop_reason

    def _params(self, weights: NDArray) -> dict[str, Any]:
        """The resolved parameters, with the candidates that repeat the fit."""
        params, first = self.search.maker.blank.params, self.search.trials[0].resolution
        if len(self.entries) == 1:
            return params | dict.fromkeys(params.keys() & {"candidates"})
        pairs = zip(self.entries, weights, strict=True)
        changes = [e.candidate.changes for e, weight in pairs if weight or not self.search.endless]
        automatic = "calibration" in first.automatic and params["preset"] != "classic"
        return params | {"candidates": changes, "calibration": automatic or params["calibration"]}

    def _table(self, weights: NDArray) -> dict[str, Any]:
        """The ``candidates_`` attribute. Time may not have reached all those that were listed."""
        entries, first = self.entries, self.search.trials[0].resolution
        more = first.rivals[len(entries) - 1 :] if first.listed else []
        return {
            "params": [entry.candidate.proposed for entry in entries] + [*map(dict, more)],
            "validation_score": np.array([e.score for e in entries] + [math.nan] * len(more)),
            "weight": np.append(weights, [0.0] * len(more)),
            "fit_time": np.array([entry.seconds for entry in entries] + [0.0] * len(more)),
        }
