"""The candidates that the tabular presets try beside their first."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from skmlp._params.declare import Params
from skmlp._params.defaults import monotone, tokens
from skmlp._params.defaults.solvers import NORMALIZED
from skmlp._params.defaults.styles import (
    GENERATED,
    Style,
    drawn,
    duration,
    length,
    portfolio,
    size_of,
)
from skmlp._params.defaults.tokens import has_long_text
from skmlp._params.defaults.work import budget, work
from skmlp._params.fields import PER_LAYER
from skmlp._params.profile import DataProfile

#: An epoch that is chosen on the folds of fewer rows suits only those rows, and misleads the blend.
_FEWEST_WATCHED = 100
#: Fewer held-out rows would drop good candidates by chance.
_ROWS_FOR_A_CUT = 150
_REFIT_SHARE = 0.2
#: The portfolio was learned on tables. Bags of words get one linear model beside their network.
_FOR_WORDS = Style(solver="lbfgs", depth=0, epochs=1, l2=0.1)


class Portfolio(NamedTuple):
    """Changes to the first candidate's parameters, the most promising first.

    A change of a parameter that the user has fixed is dropped. If that is a candidate's first
    change, the whole candidate is.
    """

    candidates: list[Params]
    more: Iterator[Params] | None = None  # to go on with, under ``max_time``


def as_first(fixed: Params, profile: DataProfile, n_epochs: int) -> Params:
    """What changes beside others, in a setting that would take so many epochs alone."""
    if not _is_usual(fixed, profile):
        return {}
    changes = in_a_blend(fixed, profile)
    if "max_iter" in fixed:
        return changes
    changes |= duration(first_length(profile), n_epochs)
    has_own_pace = {"n_iter_no_change", "learning_rate_init"} & fixed.keys()
    if profile.n_rows < _FEWEST_WATCHED and "refit" in changes and not has_own_pace:
        changes["validation_interval"] = changes["max_iter"]
    return changes


def in_a_blend(fixed: Params, profile: DataProfile) -> Params:
    """What suits any of several candidates whose members learn from different rows."""
    same_rows = profile.has_validation_set or fixed["time_feature"] is not None
    if same_rows or not _is_usual(fixed, profile):
        return {}
    changes: Params = {"overshoot": 0.7}  # Such members undo each other's overfitting.
    if fixed["validation_split"] is None:  # Rows that the user holds out stay so.
        changes["refit"] = _REFIT_SHARE
    return changes


def first_length(profile: DataProfile) -> float:
    """The share of its epochs that the first candidate keeps beside others."""
    return 1 if has_long_text(profile) else length(0.35, profile)


def n_folds(fixed: Params, profile: DataProfile, usual: int) -> int:
    """Networks of several kinds on a few folds beat networks of one kind on many."""
    if fixed["preset"] == "best" or profile.nonzeros_per_row is not None or not has_styles(fixed):
        return usual
    return min(usual, 5 if profile.n_rows <= 2500 else 4 if profile.n_rows <= 12_000 else 3)


def n_first_folds(n_folds: int, n_held_out: float) -> int:
    """The folds that every candidate of a race gets, if each holds out so many rows."""
    return min(math.ceil(_ROWS_FOR_A_CUT / max(n_held_out, 1)), n_folds)


def _is_usual(fixed: Params, profile: DataProfile) -> bool:
    return has_styles(fixed) and profile.nonzeros_per_row is None and not has_long_text(profile)


def has_styles(params: Params) -> bool:
    """Whether the network and its solver are of the kind that the styles were made for."""
    solver = params["solver"]._name if "solver" in params else "adamw"
    return solver in NORMALIZED and params.get("hidden_layer_sizes") != ()


def propose(first: Params, fixed: Params, profile: DataProfile, seed: int) -> Portfolio:
    """``first`` holds the first candidate's settings, and ``fixed`` those that the user gave."""
    found = _unconstrained(first, fixed, profile, seed)
    if not monotone.is_constrained(first):
        return found
    more = found.more and map(monotone.suited, found.more)
    return Portfolio([*map(monotone.suited, found.candidates)], more)


def _unconstrained(first: Params, fixed: Params, profile: DataProfile, seed: int) -> Portfolio:
    # A list for each layer fixes the depth, as hidden_layer_sizes does.
    layered = "hidden_layer_sizes" in fixed or any(
        isinstance(fixed.get(name), list) for name in PER_LAYER
    )
    has_networks = has_styles(first) and profile.nonzeros_per_row is None
    # They cost a second encoding of the table, and with rows to spare a network does as well.
    has_ridges = profile.n_rows <= max(20_000, 20 * profile.n_inputs * profile.n_outputs)
    has_ridges &= first["solver"]._first_order and not (layered or has_long_text(profile))

    def is_possible(style: Style) -> bool:
        if style.solver != "lbfgs":
            return has_networks
        return has_ridges and (has_networks or not (style.depth or style.generated))

    def changes(place: int, style: Style) -> Params:
        style = replace(style, depth=3, width=1, activation="silu") if layered else style
        return changes_of(style, place, first, profile)

    ordered = [_FOR_WORDS] if profile.is_text else portfolio(size_of(profile.n_rows))
    styles = filter(is_possible, ordered)
    candidates = [changes(place, style) for place, style in enumerate(styles)]
    if first["preset"] != "best":
        return Portfolio(within_budget(candidates, first, fixed, profile))
    rng = np.random.default_rng(seed)
    if has_networks:
        return Portfolio(candidates, (changes(place, drawn(rng)) for place in count()))
    near = (_near(first, profile, rng) for _ in count())
    return Portfolio([*candidates, *(next(near) for _ in range(8))], near)


def within_budget(
    candidates: list[Params], first: Params, fixed: Params, profile: DataProfile
) -> list[Params]:
    """Those that the default can afford to start, taken in order."""
    n_folds = n_first_folds(first["n_members"], profile.n_rows / first["n_members"])
    left = budget(work(first, profile), n_folds, profile.n_rows, is_limited="max_iter" in fixed)
    chosen = []
    for changes in candidates:
        if next(iter(changes)) in fixed:
            continue
        if (needed := work(first | changes | fixed, profile)) <= left:
            left -= needed
            chosen.append(changes)
    return chosen


def changes_of(style: Style, place: int, first: Params, profile: DataProfile) -> Params:
    """A style at some place in the portfolio, as changes to the first candidate.

    Some networks do without tokens, which may be mere noise, unless text is long. Most do if there
    are only ids, whose target encoding says much the same.
    """
    changes = style.changes(first, profile, first_length(profile))
    without = place % 2 if tokens.per_row(profile) else place % 4 != 3
    if profile.fields and without and style.solver != "lbfgs" and not has_long_text(profile):
        return changes | {"token_dropout": 1.0}
    return changes


def _near(first: Params, profile: DataProfile, rng: np.random.Generator) -> Params:
    """A small change that suits any solver and any rows."""
    changes: Params = {}
    if first["solver"]._first_order:
        changes["input_dropout"] = round(rng.uniform(0, 0.5 if profile.is_text else 0.15), 3)
        changes["learning_rate_init"] = first["learning_rate_init"] * 2 ** rng.uniform(-1.5, 1)
    else:
        changes["alpha"] = 10 ** rng.uniform(-3, 1)
    if profile.nonzeros_per_row is None and rng.random() < 0.7:
        changes["generated_features"] = [*GENERATED["a"], *GENERATED["x"]]
    return changes
