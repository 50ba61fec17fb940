"""Whether rows are held out, and in how many folds. Each fold gets a member."""

from skmlp._params.declare import Params
from skmlp._params.defaults import candidates
from skmlp._params.profile import DataProfile

USUAL_FRACTION, FOLDS_FOR_LISTED = 0.1, 5
_MOST_FOLDS = 20


def is_given(fixed: Params, profile: DataProfile) -> bool:
    """Whether the user has chosen the validation rows."""
    return profile.has_validation_set or fixed["validation_split"] is not None


def is_possible(fixed: Params, profile: DataProfile) -> bool:
    """Whether they are given, or there are enough rows to hold some out."""
    # A few rows cannot choose an epoch. Taken in turn, they can still choose among candidates.
    is_race = "n_members" not in fixed and fixed.get("candidates", "auto") is not None
    enough = profile.can_split and profile.n_rows >= (8 if is_race else 25) and profile.n_units >= 2
    return enough or is_given(fixed, profile)


def compares_listed(fixed: Params, profile: DataProfile) -> bool:
    """Whether the user has listed several candidates, and there are rows to judge them by."""
    several = len(fixed.get("candidates") or ()) > 1
    return several and is_possible(fixed, profile) and not profile.incremental


def is_share_of_a_fold(fraction: float, n_folds: int) -> bool:
    """Whether each of that many folds holds about this share of the rows."""
    return abs(n_folds * fraction - 1) <= 0.15


def n_members(fixed: Params, profile: DataProfile) -> int:
    """The tabular preset's: as many as there are folds of the share that is to be held out."""
    usual, fraction = usual_members(fixed, profile), fixed["validation_fraction"]
    splits = fixed.get("early_stopping", is_possible(fixed, profile))
    if fraction == USUAL_FRACTION or usual == 1 or not splits or is_given(fixed, profile):
        return usual
    n_folds = round(1 / max(fraction, 1e-9))
    fits = is_share_of_a_fold(fraction, n_folds) and n_folds <= min(_MOST_FOLDS, profile.n_units)
    return n_folds if fits else 1


def usual_members(fixed: Params, profile: DataProfile) -> int:
    """Their number, unless the user asks for another ``validation_fraction``."""
    if profile.incremental:
        return 1
    if (n_splits := _n_splits(fixed["validation_split"])) > 1 and not profile.has_validation_set:
        return n_splits
    n_members = _worth_their_time(fixed, profile)
    if not is_possible(fixed, profile):
        return n_members
    if not is_given(fixed, profile):
        n_members = min(n_members, profile.n_units)
    if compares_listed(fixed, profile):
        return min(FOLDS_FOR_LISTED, profile.n_units)
    if "candidates" not in fixed and fixed.get("early_stopping", True):
        return candidates.n_folds(fixed, profile, n_members)
    return n_members


def _n_splits(split: object) -> int:
    """The number of the user's folds; 0 if it is not known before the rows are split."""
    if isinstance(split, int):
        return split
    if isinstance(split, list | tuple):
        return len(split)
    try:
        return split.get_n_splits()  # type: ignore[attr-defined]
    except (AttributeError, TypeError, ValueError):
        return 0


def _worth_their_time(fixed: Params, profile: DataProfile) -> int:
    """Members buy more accuracy per second than width or epochs do, but less as rows grow."""
    costly = profile.task == "regression" or profile.n_rows * profile.n_outputs > 15_000
    if "solver" in fixed and fixed["solver"]._name == "lm" and costly:
        return 1
    if profile.is_text:
        return 5 if profile.n_inputs <= 200_000 else 2  # Each holds a weight per word and unit.
    if profile.n_units < 500:
        return 5  # Smaller folds could not tell a good epoch from a bad one.
    return 8 if profile.n_rows <= 20_000 else 6 if profile.n_rows <= 200_000 else 4
