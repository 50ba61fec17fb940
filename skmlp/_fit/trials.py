"""From a candidate's settings to a task for each of its members."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from skmlp._base.typing import Preprocessor
from skmlp._data.folds import Fold
from skmlp._fit.constraints import with_constraints
from skmlp._fit.context import FitContext
from skmlp._fit.drafts import Draft
from skmlp._fit.encoding import spread
from skmlp._fit.scoring import Scorer
from skmlp._fit.splitting import Splitting
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate
from skmlp._training.plan import MemberTask, Plan
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._fold_encoding.feature_search import check_kinds
from skmlp.preprocessing._tabular import with_encoder


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate that has no members yet, and the tasks that will give them.

    A task is made when it is first asked for, since its fold may need a search for features. Only
    one thread may ask at a time.
    """

    context: FitContext
    splitting: Splitting
    draft: Draft
    candidate: Candidate
    slots: range  # of its members: one for each fold, or for each that is trained further
    _tasks: dict[int, MemberTask] = field(default_factory=dict)  # by place
    _preprocessors: dict[int, Preprocessor] = field(default_factory=dict)  # likewise
    _plans: dict[int, tuple[Plan, Scorer]] = field(default_factory=dict)  # by their preprocessor

    @property
    def number(self) -> int:
        """The candidate's."""
        return self.candidate.number

    @property
    def tasks(self) -> list[MemberTask]:
        """Those of all its members."""
        return [self.task(place) for place in range(len(self.slots))]

    def task(self, place: int) -> MemberTask:
        """That of one member."""
        if place not in self._tasks:
            self._tasks[place] = self._new_task(place)
        return self._tasks[place]

    def preprocessor(self, place: int) -> Preprocessor:
        """That of one member. Members that share a fold share its generated features."""
        if self.draft.start:
            return self.draft.start.preprocessors[place]
        fold = self.splitting.folds[place]
        place = [other is fold for other in self.splitting.folds].index(True)
        if place not in self._preprocessors:
            self._preprocessors[place] = _preprocessor(self.context, self.draft, fold, place)
        return self._preprocessors[place]

    def trained(self, members: Mapping[int, Member]) -> Candidate:
        """The candidate with those of its members that there are, by slot."""
        places = [place for place, slot in enumerate(self.slots) if slot in members]
        return replace(
            self.candidate,
            members=[members[self.slots[place]] for place in places],
            preprocessors=[self.preprocessor(place) for place in places],
        )

    def _new_task(self, place: int) -> MemberTask:
        context, draft, preprocessor = self.context, self.draft, self.preprocessor(place)
        if id(preprocessor) not in self._plans:
            scorer = _scorer(context, self.splitting, draft, self.candidate, preprocessor)
            self._plans[id(preprocessor)] = _plan(context, draft, preprocessor), scorer
        plan, scorer = self._plans[id(preprocessor)]
        member = draft.start.members[place] if draft.start else None
        index = member.index if member else self.slots[place]
        fold, seed = self.splitting.fold_of(index), context.seed + index
        fresh = member is None and not context.call.incremental
        return MemberTask(
            plan=plan,
            scorer=scorer,
            load=partial(draft.encoding.task_data, fold, preprocessor, refit=plan.refit, seed=seed),
            index=index,
            slot=self.slots[place],
            candidate=self.number,
            start=member,
            wants_held_out=fresh,
            pools_errors=fresh
            and context.defaults.pools_quantile_errors(draft.params.settings.preset),
        )


def make_trial(
    context: FitContext, splitting: Splitting, draft: Draft, number: int, first_slot: int
) -> Trial:
    """Its first task is made at once, so that settings that cannot work are refused early."""
    params, start = draft.params, draft.start
    candidate = Candidate(
        number,
        params.changes_to(splitting.params),
        draft.encoding.target,
        members=[],
        preprocessors=[],
        proposed=params.proposed,
        listed=params.listed,
        weight=start.weight if start else 1.0,
    )
    n_members = len(start.members if start else splitting.folds)
    trial = Trial(context, splitting, draft, candidate, range(first_slot, first_slot + n_members))
    trial.task(0)
    return trial


def _preprocessor(context: FitContext, draft: Draft, fold: Fold, place: int) -> Preprocessor:
    """One whose generated features were chosen from the fold's training rows alone."""
    settings, encoding = draft.params.settings, draft.encoding
    shared, by_fold = encoding.preprocessor, encoding.fold_encoder
    wanted = settings.generated_features
    if by_fold is None or not isinstance(shared, TabularPreprocessor):
        if wanted:
            raise ValueError(
                "generated_features needs all rows in one process, and TabularPreprocessor "
                "itself, not a subclass."
            )
        return shared
    wanted = settings.preprocessor.generated_features if wanted is None else wanted
    if not (kinds := check_kinds(wanted)):
        return shared
    name = f"{sorted(kinds)} of {encoding.name}, fold {place}"
    generated = context.decisions.settle(name, partial(by_fold.generate, fold.training, kinds))
    return with_encoder(shared, by_fold.encoder.with_generated(generated), wanted)


def _plan(context: FitContext, draft: Draft, preprocessor: Preprocessor) -> Plan:
    profile, encoding = draft.profile, draft.encoding
    if draft.start:  # Its networks exist already.
        preprocessor = encoding.preprocessor
    elif (
        isinstance(preprocessor, TabularPreprocessor) and preprocessor is not encoding.preprocessor
    ):
        n_inputs = preprocessor.table_encoder_.n_outputs
        generated = np.arange(profile.n_inputs, n_inputs)  # They come last, and are numeric.
        profile = replace(profile, n_inputs=n_inputs, numeric=np.append(profile.numeric, generated))
    profile = with_constraints(profile, context.inputs.training, preprocessor)
    return context.call.plan(draft.params.settings, profile, encoding.target, encoding.weight_scale)


def _scorer(
    context: FitContext,
    splitting: Splitting,
    draft: Draft,
    candidate: Candidate,
    preprocessor: Preprocessor,
) -> Scorer:
    settings, columns = draft.params.settings, context.inputs.columns
    scorer = Scorer(
        context.call.wrap, columns, splitting.params, candidate, preprocessor, settings.scoring
    )
    if settings.early_stopping and not scorer.scores_by_loss:
        dataset, data, _, places = draft.encoding.judged
        scorer.y = spread(dataset.y, places, len(data.y))
        if callable(settings.scoring):
            scorer.X = dataset.table() if places is None else dataset.X
    return scorer
