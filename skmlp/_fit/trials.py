"""From a candidate's settings to a task for each of its members."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skmlp._base.typing import Preprocessor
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
    """A candidate that has no members yet, and the tasks that will give them."""

    candidate: Candidate
    draft: Draft
    tasks: list[MemberTask]

    @property
    def number(self) -> int:
        """The candidate's."""
        return self.candidate.number

    def trained(self, members: Mapping[int, Member]) -> Candidate:
        """The candidate with those of its members that there are, by slot."""
        places = [place for place, task in enumerate(self.tasks) if task.slot in members]
        return replace(
            self.candidate,
            members=[members[self.tasks[place].slot] for place in places],
            preprocessors=[self.candidate.preprocessors[place] for place in places],
        )


def make_trial(
    context: FitContext, splitting: Splitting, draft: Draft, number: int, first_slot: int
) -> Trial:
    """A task for each fold, or for each member that is trained further."""
    params, encoding, start = draft.params, draft.encoding, draft.start
    candidate = Candidate(
        number,
        params.changes_to(splitting.params),
        encoding.target,
        members=[],
        preprocessors=[],
        proposed=params.proposed,
        listed=params.listed,
        weight=start.weight if start else 1.0,
    )
    preprocessors = start.preprocessors if start else _preprocessors(context, splitting, draft)
    fresh = start is None and not context.call.incremental
    pools_errors = fresh and context.defaults.pools_quantile_errors(params.settings.preset)
    shared: dict[int, tuple[Plan, Scorer]] = {}
    tasks = []
    for place, preprocessor in enumerate(preprocessors):
        if id(preprocessor) not in shared:
            scorer = _scorer(context, splitting, draft, candidate, preprocessor)
            shared[id(preprocessor)] = _plan(context, draft, preprocessor), scorer
        plan, scorer = shared[id(preprocessor)]
        member = start.members[place] if start else None
        index = member.index if member else first_slot + place
        fold, seed = splitting.fold_of(index), context.seed + index
        task = MemberTask(
            plan=plan,
            scorer=scorer,
            load=partial(encoding.task_data, fold, preprocessor, refit=plan.refit, seed=seed),
            index=index,
            slot=first_slot + place,
            candidate=number,
            start=member,
            wants_held_out=fresh,
            pools_errors=pools_errors,
        )
        tasks.append(task)
    return Trial(replace(candidate, preprocessors=preprocessors), draft, tasks)


def _preprocessors(context: FitContext, splitting: Splitting, draft: Draft) -> list[Preprocessor]:
    """For each fold, one whose generated features were chosen from its training rows alone."""
    settings, encoding = draft.params.settings, draft.encoding
    shared, by_fold, wanted = (
        encoding.preprocessor,
        encoding.fold_encoder,
        settings.generated_features,
    )
    if by_fold is None or not isinstance(shared, TabularPreprocessor):
        if wanted:
            raise ValueError(
                "generated_features needs all rows in one process, and TabularPreprocessor "
                "itself, not a subclass."
            )
        return [shared] * len(splitting.folds)
    wanted = settings.preprocessor.generated_features if wanted is None else wanted
    if not (kinds := check_kinds(wanted)):
        return [shared] * len(splitting.folds)
    found: dict[int, Preprocessor] = {}
    for place, fold in enumerate(splitting.folds):
        if id(fold) not in found:  # Members that share a fold share its features.
            name = f"{sorted(kinds)} of {encoding.name}, fold {place}"
            generated = context.decisions.settle(
                name, partial(by_fold.generate, fold.training, kinds)
            )
            found[id(fold)] = with_encoder(
                shared, by_fold.encoder.with_generated(generated), wanted
            )
    return [found[id(fold)] for fold in splitting.folds]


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
