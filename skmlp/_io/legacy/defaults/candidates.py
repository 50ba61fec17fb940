"""The candidates that 0.2's tabular presets tried beside their first."""

from dataclasses import replace
from itertools import count, starmap

import numpy as np

from skmlp._io.legacy.defaults import monotone, tokens
from skmlp._io.legacy.defaults.solvers import NORMALIZED
from skmlp._io.legacy.defaults.styles import (
    ARITHMETIC,
    RANKED,
    SEARCHED,
    Style,
    drawn,
    duration,
    length,
)
from skmlp._io.legacy.defaults.tokens import has_long_text
from skmlp._network.inputs import numbers_of
from skmlp._params.declare import Params
from skmlp._params.defaults.candidates import Portfolio
from skmlp._params.fields import PER_LAYER
from skmlp._params.profile import DataProfile
from skmlp.regularizers import Penalty

MUON = Style(muon=True, rate=0.8, epochs=0.3, dropout=0.1, input_dropout=0.05)
SHALLOW = Style(depth=1, width=2, rate=0.6, l1=0.15, dropout=0.1, input_dropout=0.2)
WAVY = Style(
    depth=2,
    waves=0.3,
    ramps=8,
    rate=0.7,
    decay=0.3,
    dropout=0.2,
    input_dropout=0.08,
    embedding_rate=1,
    quantiles=False,
    generated=RANKED,
)
_PLAIN = Style(depth=2, rate=0.5, dropout=0.1, input_dropout=0.1, generated=())
_BROAD = Style(
    width=2,
    rate=0.5,
    l1=0.08,
    epochs=1,
    decay=0.15,
    dropout=0.2,
    input_dropout=0.05,
    embedding_share=1,
    quantiles=False,
)
#: Large noisy steps from plain weights. It is worse alone, but errs elsewhere on noisy labels.
_RESTLESS = Style(
    rate=1,
    l1=0.5,
    epochs=0.33,
    decay=0.03,
    dropout=0.25,
    input_dropout=0.1,
    weight_init="lecun",
    output_rate=0.25,
    scales_rate=6,
    embedding_rate=1,
    embedding_share=1,
)
_BEST = (
    MUON,
    SHALLOW,
    WAVY,
    _PLAIN,
    replace(MUON, width=2, epochs=0.5, rate=0.7, waves=0.2, ramps=24, embedding_share=1),
    _RESTLESS,
    _BROAD,
    replace(WAVY, waves=0.2, dropout=0.3, decay=0.1, embedding_rate=2, quantiles=True),
    replace(SHALLOW, width=4, epochs=0.25, dropout=0.5, input_dropout=0.15, generated=()),
    replace(_PLAIN, rate=0.6, l1=0.08, epochs=0.5, input_dropout=0, generated=SEARCHED),
    replace(_RESTLESS, depth=1, width=2, epochs=0.2, l1=0.25, dropout=0.3),
    replace(WAVY, waves=1.5, ramps=0, decay=0.1, dropout=0.1, quantiles=True),
    replace(MUON, rate=1, l1=1, input_dropout=0, embedding_rate=0.3, generated=()),
    replace(SHALLOW, waves=0.5, rate=0.3, dropout=0.3, generated=("ranks",)),
    replace(MUON, waves=0.15, ramps=8, epochs=1, l1=0.1, dropout=0, generated=ARITHMETIC),
    replace(WAVY, depth=None, rate=1, epochs=1, ramps=24, output_rate=0.25, embedding_share=1),
)

#: Up to so many rows, folds cannot tell networks apart, and a fit should be over at once.
_FEW_ROWS = 400
_PATIENT_EPOCHS = 240


def _styles(profile: DataProfile) -> list[Style]:
    """The default's."""
    if profile.n_rows <= _FEW_ROWS or profile.nonzeros_per_row is not None:
        return []
    return [MUON] if profile.n_rows >= 100_000 else [MUON, SHALLOW, WAVY]


def as_first(fixed: Params, profile: DataProfile, n_epochs: int) -> Params:
    """What changes beside others, in a setting that would take so many epochs alone."""
    if not (_styles(profile) and has_styles(fixed)) or has_long_text(profile):
        return {}
    changes: Params = {}
    if "max_iter" not in fixed:
        changes |= duration(first_length(profile), n_epochs)
    # Only members that have learned from different rows undo each other's overfitting.
    if not profile.has_validation_set and fixed["time_feature"] is None:
        changes["overshoot"] = 0.7
    return changes


def first_length(profile: DataProfile) -> float:
    """The share of its epochs that the first candidate keeps beside others."""
    return length(0.35, profile) if _styles(profile) and not has_long_text(profile) else 1


def n_folds(fixed: Params, profile: DataProfile, usual: int) -> int:
    """Networks of several kinds on a few folds beat networks of one kind on many."""
    if fixed["preset"] == "best" or not (_styles(profile) and has_styles(fixed)):
        return usual
    return min(usual, 5 if profile.n_rows <= 20_000 else 4 if profile.n_rows <= 200_000 else 3)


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
    rng, best = np.random.default_rng(seed), first["preset"] == "best"
    # A list for each layer fixes the depth, as hidden_layer_sizes does.
    layered = "hidden_layer_sizes" in fixed or any(
        isinstance(fixed.get(name), list) for name in PER_LAYER
    )
    linear = [] if layered or has_long_text(profile) else _linear(first, profile)
    if not has_styles(first) or profile.nonzeros_per_row is not None:
        if not best:
            return Portfolio(linear)
        near = (_near(first, profile, rng) for _ in count())
        return Portfolio([*linear, *(next(near) for _ in range(8))], near)

    def changes(place: int, style: Style) -> Params:
        style = replace(style, depth=None, width=1) if layered else style
        return _with_tokens(style.changes(first, profile, first_length(profile)), place, profile)

    styles = [*starmap(changes, enumerate(_BEST if best else _styles(profile)))]
    candidates = [*styles[:3], *linear, *_patient(first, profile), *styles[3:]]
    more = (changes(place, drawn(rng)) for place in count())
    return Portfolio(candidates, more if best else None)


def _with_tokens(changes: Params, place: int, profile: DataProfile) -> Params:
    """Some candidates do without tokens, which may be mere noise, unless text is long.

    Most do if there are only ids, whose target encoding says much the same.
    """
    without = place % 2 if tokens.per_row(profile) else place % 4 != 3
    if profile.fields and without and not has_long_text(profile):
        return changes | {"token_dropout": 1.0}
    return changes


def _linear(first: Params, profile: DataProfile) -> list[Params]:
    """A ridge or logistic regression, where there are few enough rows for a network to lose."""
    n_weights = profile.n_inputs * profile.n_outputs
    if profile.n_rows > max(20_000, 20 * n_weights) or n_weights > 1e6:
        return []
    if not first["hidden_layer_sizes"] or not first["solver"]._first_order:
        return []
    # As if all inputs shared a fixed amount of signal. Rows of words have about length 1.
    strength = 0.1 if profile.is_text else min(0.02 * profile.n_inputs, 10)
    usual = {
        "hidden_layer_sizes": (),
        "solver": "lbfgs",
        "dtype": first["dtype"].name,
        "alpha": 0.0,
        "penalty": Penalty(l2=strength / profile.n_rows),
        "max_iter": 60,
        "n_iter_no_change": 6,
        "tol": 1e-7,
    }
    if profile.n_rows > _FEW_ROWS or not 1 < len(profile.numeric) < profile.n_rows / 2:
        return [usual]
    numbers = numbers_of(profile.sample.X)[:, profile.numeric]
    narrowest = np.linalg.eigvalsh(np.corrcoef(numbers, rowvar=False))[0]
    if not narrowest < 0.02:
        return [usual]
    # Under the usual penalty, no candidate would find the difference of two close columns.
    weak = strength * float(f"{max(narrowest, 1e-5):.0e}") / profile.n_rows
    changes = {"penalty": Penalty(l2=weak), "n_iter_no_change": 30, "tol": 0.0}
    return [usual, usual | changes | {"generated_features": ["differences"]}]


def _patient(first: Params, profile: DataProfile) -> list[Params]:
    """Few rows get few epochs, which suits noise but stops short of a clean curve."""
    if (
        profile.n_rows > _FEW_ROWS
        or first["max_iter"] > _PATIENT_EPOCHS / 5
        or not first["early_stopping"]
    ):
        return []
    return [
        {
            "max_iter": _PATIENT_EPOCHS,
            "n_iter_no_change": _PATIENT_EPOCHS // 6,
            "validation_interval": 4,
        }
    ]


def _near(first: Params, profile: DataProfile, rng: np.random.Generator) -> Params:
    """A small change that suits any solver and any rows."""
    changes: Params = {}
    if first["solver"]._first_order:
        changes["input_dropout"] = round(rng.uniform(0, 0.5 if profile.is_text else 0.15), 3)
        changes["learning_rate_init"] = first["learning_rate_init"] * 2 ** rng.uniform(-1.5, 1)
    else:
        changes["alpha"] = 10 ** rng.uniform(-3, 1)
    if profile.nonzeros_per_row is None and rng.random() < 0.7:
        changes["generated_features"] = [*SEARCHED]
    return changes
