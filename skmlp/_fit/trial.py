"""Candidates on their way to training: their settings, their rows, and a task for each member."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.warn import warn
from skmlp._data import inputs, shards
from skmlp._data.dataset import Dataset
from skmlp._data.folds import Fold, TooFewRowsError, make_folds
from skmlp._fit.call import Call
from skmlp._fit.capacity import require_room_for_members
from skmlp._fit.constraints import refuse_conflicts, with_constraints
from skmlp._fit.encoding import Encoding, encode, profile_of, spread
from skmlp._fit.inputs import fit_target
from skmlp._fit.scoring import Scorer
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate, Predictor
from skmlp._params.profile import DataProfile
from skmlp._params.resolve import Resolution
from skmlp._training.plan import MemberTask


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate that has no members yet, and the tasks that will give them."""

    candidate: Candidate
    resolution: Resolution
    encoding: Encoding
    tasks: list[MemberTask]

    def trained(self, members: Mapping[MemberTask, Member]) -> Candidate:
        """The candidate with those of its members that there are."""
        places = [place for place, task in enumerate(self.tasks) if task in members]
        return replace(
            self.candidate,
            members=[members[self.tasks[place]] for place in places],
            preprocessors=[self.candidate.preprocessors[place] for place in places],
        )


class Trials:
    """Makes the trials of one fit. They share the folds, and each distinct encoding.

    The first one settles the folds and the resolved parameters, of which the others are changes.
    """

    blank: Predictor  # the model, but for its candidates
    folds: list[Fold]
    profile: DataProfile  # of the first trial

    def __init__(
        self,
        call: Call,
        columns: dict[str, Any],
        datasets: tuple[Dataset, Dataset | None],
        recipe: int,
        seed: int,
    ) -> None:
        self.call, self.datasets, self.recipe, self.seed = call, datasets, recipe, seed
        self.blank = Predictor(columns, {}, recipe, call.incremental, [], intervals="part")
        self.folds = []
        self._encodings: list[tuple[Any, Encoding, DataProfile]] = []
        self._n_tasks = 0

    def encoded(
        self, resolution: Resolution, start: Candidate | None
    ) -> tuple[Encoding, DataProfile]:
        """Settle a candidate's parameters, and return its rows."""
        call, (training, validation) = self.call, self.datasets
        resolution.before_data(self.recipe, inputs.is_float32(shards.local(training.X)))
        settings, key = resolution.settings, (resolution.reading(), start)
        call.collective.require_same("the dtype, which follows X's", settings.dtype.name)
        found = next((entry[1:] for entry in self._encodings if entry[0] == key), None)
        if found is None:
            target = fit_target(call, training, settings, start)
            refuse_conflicts(settings, training, target)
            encoding = encode(call, training, validation, target, settings, start, self.recipe)
            found = encoding, profile_of(encoding, settings, self.seed, call.incremental)
            self._encodings.append((key, *found))
        encoding, profile = found
        encoding = replace(encoding, target=encoding.target.under(settings.loss))
        profile = replace(profile, n_outputs=encoding.target.n_raw_outputs, recipe=self.recipe)
        if not self.folds:
            self.folds, self.profile = _settle(call, resolution, encoding, profile, self.seed)
            self._rows, self._target = encoding.training.counted, encoding.target
            params = resolution.resolved | {"random_state": self.seed, "engine": resolution.engine}
            self.blank = replace(self.blank, params=params)
            return encoding, self.profile
        if not np.array_equal(encoding.training.counted, self._rows):
            raise ValueError("The candidates' class_weight must give the same rows a weight.")
        if not np.array_equal(
            *(t.attributes().get("quantiles_", ()) for t in (encoding.target, self._target))
        ):
            raise ValueError("The candidates' loss must have the same quantiles in all, or none.")
        resolution.after_data(profile := replace(profile, can_split=self.profile.can_split))
        return encoding, profile

    def preprocessors(self, resolution: Resolution, encoding: Encoding) -> list[Any]:
        """For each fold, one whose generated columns were chosen from its training rows alone."""
        kinds = resolution.settings.generated_features
        return [encoding.for_fold(fold, kinds, self.seed) for fold in self.folds]

    def make(
        self,
        number: int,
        resolution: Resolution,
        encoded: tuple[Encoding, DataProfile],
        start: Candidate | None = None,
    ) -> Trial:
        """A task for each fold, or for each member that is trained further."""
        (encoding, profile), settings, tasks = encoded, resolution.settings, []
        own = encoding.continued or self.preprocessors(resolution, encoding)
        changes = resolution.changes_to(self.blank.params)
        candidate = Candidate(
            number, changes, encoding.target, [], own, resolution.proposed, resolution.listed
        )
        candidate = replace(candidate, weight=start.weight) if start else candidate
        plans: dict[int, Any] = {}
        fresh = start is None and not self.call.incremental
        for place, preprocessor in enumerate(own):
            member, slot = start.members[place] if start else None, self._n_tasks + place
            if id(preprocessor) not in plans:
                wider = encoding.facts_for(preprocessor, profile)
                described = encoding.preprocessor if start else preprocessor
                wider = with_constraints(wider, self.datasets[0], described)
                plan = self.call.plan(settings, wider, encoding.target, encoding.weight_scale)
                alone = self.blank.alone(candidate, [], [preprocessor])
                plans[id(preprocessor)] = plan, _scorer(self.call, alone, resolution, encoding)
            plan, scorer = plans[id(preprocessor)]
            index = member.index if member else slot
            fold, seed = self.folds[index % len(self.folds)], self.seed + index
            tasks.append(
                MemberTask(
                    plan=plan,
                    scorer=scorer,
                    load=partial(encoding.task_data, fold, preprocessor, plan.refit, seed),
                    index=index,
                    slot=slot,
                    candidate=number,
                    start=member,
                    wants_held_out=fresh,
                    pools_errors=fresh and self.recipe > 1 and settings.preset != "classic",
                )
            )
        self._n_tasks += len(tasks)
        return Trial(candidate, resolution, encoding, tasks)


def _settle(
    call: Call, resolution: Resolution, encoding: Encoding, profile: DataProfile, seed: int
) -> tuple[list[Fold], DataProfile]:
    """Resolve the remaining parameters, and split the rows as they say."""
    training, held = encoding.training, encoding.validation
    resolution.after_data(profile)
    require_room_for_members(settings := resolution.settings, profile)
    if call.arguments.groups is not None and is_word(settings.validation_split, "last"):
        warn("groups has no effect with validation_split='last'.")
    by_time = training.dataset.time is not None and settings.validation_split is None
    if training.dataset.groups is not None and by_time and held is None:
        warn("With time_feature, validation splits the rows by time, and not by groups.")
    if settings.early_stopping and held is None:
        y = training.data.y[training.rows(), 0]
        try:
            return make_folds(
                training.dataset,
                call.arguments,
                training.counted,
                y.astype(np.intp) if encoding.target.has_classes else None,
                split=settings.validation_split,
                n_members=settings.n_members,
                fraction=settings.validation_fraction,
                fewest=1 if is_word(settings.scoring, "loss") and settings.n_members > 1 else 2,
                seed=seed,
            ), profile
        except TooFewRowsError:
            chosen = "early_stopping" not in resolution.automatic
            if chosen or settings.validation_split is not None:
                raise
        resolution.after_data(profile := replace(profile, can_split=False))
    return [Fold(training.counted, held and held.counted)] * resolution.settings.n_members, profile


def _scorer(call: Call, blank: Predictor, resolution: Resolution, encoding: Encoding) -> Scorer:
    settings = resolution.settings
    scorer = Scorer(call.wrap, blank, settings.scoring)
    if settings.early_stopping and not scorer.scores_by_loss:
        dataset, data, _, places = encoding.validation or encoding.training
        scorer.y = spread(dataset.y, places, len(data.y))
        if callable(settings.scoring):
            scorer.X = dataset.table() if places is None else dataset.X
    return scorer
