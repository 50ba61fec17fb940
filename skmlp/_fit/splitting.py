"""The folds of a fit. The first candidate settles them, and all others share them."""

from dataclasses import dataclass

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.warn import warn
from skmlp._data.folds import Fold, TooFewRowsError, make_folds
from skmlp._engine.select import resolve_engine
from skmlp._fit.capacity import require_room_for_members
from skmlp._fit.context import FitContext
from skmlp._fit.drafts import Draft, resolved
from skmlp._params.declare import Params


@dataclass(frozen=True, eq=False)
class Splitting:
    """The folds, and the first candidate with all its parameters settled."""

    folds: list[Fold]
    first: Draft
    params: Params  # the model's ``resolved_params_``; other candidates are changes to them

    def fold_of(self, member_index: int) -> Fold:
        """The rows of the member with this number."""
        return self.folds[member_index % len(self.folds)]


def split_rows(context: FitContext, draft: Draft) -> Splitting:
    """Resolve the first candidate's parameters, and split the rows as they say."""
    first, folds = resolved(context, draft), None
    training, held = draft.encoding.training, draft.encoding.validation
    require_room_for_members(first.params.settings, first.profile)
    _warn_of_ignored_groups(context, first)
    if first.params.settings.early_stopping and held is None:
        folds = context.decisions.settle("folds", lambda: _folds(context, first))
        if folds is None:
            first = resolved(context, draft, can_split=False)
    if folds is None:
        whole = Fold(training.counted, held.counted if held else None)
        folds = [whole] * first.params.settings.n_members
    own = {"random_state": context.seed, "engine": resolve_engine(first.params.settings.engine)}
    if is_word(first.params.settings.verbose, "auto"):
        own["verbose"] = False
    return Splitting(folds, first, first.params.written | own)


def resolved_beside(context: FitContext, draft: Draft, splitting: Splitting) -> Draft:
    """Resolve a further candidate, which must fit the first one's folds and predictions."""
    own, first = draft.encoding, splitting.first.encoding
    if not np.array_equal(own.training.counted, first.training.counted):
        raise ValueError("The candidates' class_weight must give the same rows a weight.")
    if not np.array_equal(*(e.target.attributes().get("quantiles_", ()) for e in (own, first))):
        raise ValueError("The candidates' loss must have the same quantiles in all, or none.")
    return resolved(context, draft, can_split=splitting.first.profile.can_split)


def _folds(context: FitContext, first: Draft) -> list[Fold] | None:
    """None if there are too few rows, and the user has not asked for validation."""
    settings, training = first.params.settings, first.encoding.training
    y = training.data.y[training.rows(), 0]
    try:
        return make_folds(
            training.dataset,
            context.call.arguments,
            training.counted,
            y.astype(np.intp) if first.encoding.target.has_classes else None,
            split=settings.validation_split,
            n_members=settings.n_members,
            fraction=settings.validation_fraction,
            fewest=1 if is_word(settings.scoring, "loss") and settings.n_members > 1 else 2,
            seed=context.seed,
        )
    except TooFewRowsError:
        if "early_stopping" not in first.params.automatic or settings.validation_split is not None:
            raise
        return None


def _warn_of_ignored_groups(context: FitContext, first: Draft) -> None:
    split, dataset = first.params.settings.validation_split, first.encoding.training.dataset
    if context.call.arguments.groups is not None and is_word(split, "last"):
        warn("groups has no effect with validation_split='last'.")
    by_time = dataset.time is not None and split is None and first.encoding.validation is None
    if dataset.groups is not None and by_time:
        warn("With time_feature, validation splits the rows by time, and not by groups.")
