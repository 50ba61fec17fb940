"""One candidate on its way to training: its settings, its rows, and a task for each member."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.warn import warn
from skmlp._data.folds import Fold, TooFewRowsError, make_folds
from skmlp._fit.call import Call
from skmlp._fit.encoding import Encoding, spread
from skmlp._fit.scoring import Scorer
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate, Predictor
from skmlp._params.facts import Facts
from skmlp._params.resolve import Resolution
from skmlp._training.plan import Plan, Task


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate that has no members yet, and the tasks that will give them."""

    candidate: Candidate
    resolution: Resolution
    tasks: list[Task]

    def trained(self, members: dict[Task, Member]) -> Candidate:
        """The candidate with those of its members that there are."""
        pairs = zip(self.tasks, self.candidate.preprocessors, strict=True)
        found = [(members[task], encoding) for task, encoding in pairs if task in members]
        return replace(
            self.candidate, members=[m for m, _ in found], preprocessors=[e for _, e in found]
        )


def settle(
    call: Call, resolution: Resolution, encoding: Encoding, facts: Facts, seed: int
) -> tuple[list[Fold], Facts]:
    """Resolve the remaining parameters, and split the rows as they say."""
    training, held = encoding.training, encoding.validation
    resolution.after_data(facts)
    settings = resolution.settings
    if training.dataset.groups is not None and is_word(settings.validation_split, "last"):
        warn("groups has no effect with validation_split='last'.")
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
            ), facts
        except TooFewRowsError:
            chosen = "early_stopping" not in resolution.automatic
            if chosen or settings.validation_split is not None:
                raise
        resolution.after_data(facts := replace(facts, can_split=False))
    return [Fold(training.counted, held and held.counted)] * resolution.settings.n_members, facts


def make_trial(
    call: Call,
    blank: Predictor,
    resolution: Resolution,
    encoding: Encoding,
    plan: Plan,
    folds: list[Fold],
    start: Candidate | None,
) -> Trial:
    """A task for each fold, or for each member that is trained further."""
    candidate, settings = Candidate(0, {}, encoding.target, [], []), resolution.settings
    scorer = Scorer(
        call.wrap, blank.alone(candidate, [], [encoding.preprocessor]), settings.scoring
    )
    if settings.early_stopping and not scorer.scores_by_loss:
        dataset, data, _, places = encoding.validation or encoding.training
        scorer.y = spread(dataset.y, places, len(data.y))
        if callable(settings.scoring):
            scorer.X = dataset.table() if places is None else dataset.X
    tasks = []
    for slot, member in enumerate(start.members if start else [None] * len(folds)):
        index = member.index if member else slot
        load = partial(encoding.task_data, folds[index % len(folds)], plan.refit)
        tasks.append(
            Task(plan=plan, scorer=scorer, load=load, index=index, slot=slot, start=member)
        )
    candidate = replace(candidate, preprocessors=[encoding.preprocessor] * len(tasks))
    return Trial(candidate, resolution, tasks)
