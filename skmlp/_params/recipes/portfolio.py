"""The candidates that recipe 2 tries beside its first. docs/accuracy.md has what each is worth."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from skmlp._network.inputs import numbers_of
from skmlp._params.facts import Facts
from skmlp._params.recipes.columns import has_long_text, varied
from skmlp._params.recipes.first import NORMALIZED, Params
from skmlp._params.recipes.styles import ARITHMETIC, RANKED, SEARCHED, Style, drawn
from skmlp.regularizers import Penalty


class Portfolio(NamedTuple):
    """Changes to the first candidate's parameters, the most promising first.

    A change of a parameter that the user has fixed is dropped. If that is a candidate's first
    change, the whole candidate is.
    """

    candidates: list[dict[str, Any]]
    more: Iterator[dict[str, Any]] | None = None  # to go on with, under ``max_time``


DEEP = Style(epochs=0.33, dropout=0.25, input_dropout=0.1)
SHALLOW = Style(depth=1, width=2, epochs=0.2, l1=0.25, dropout=0.3, input_dropout=0.1)
WAVY = Style(
    waves=0.3,
    ramps=8,
    epochs=0.33,
    l1=0.3,
    decay=0.3,
    dropout=0.2,
    input_dropout=0.08,
    weight_init="data",
    quantiles=False,
    generated=RANKED,
)
MUON = Style(
    muon=True, epochs=0.3, dropout=0.1, input_dropout=0, weight_init="data", embedding_rate=0.3
)
WIDE = Style(
    depth=1,
    width=4,
    epochs=0.2,
    dropout=0.5,
    input_dropout=0.15,
    weight_init="data",
    output_rate=1,
    embedding_rate=0.3,
    generated=(),
)
_BEST = (
    DEEP,
    WAVY,
    WIDE,
    MUON,
    SHALLOW,
    replace(DEEP, width=2, epochs=0.5, l1=0.2, dropout=0.35, generated=RANKED),
    replace(MUON, width=2, epochs=0.5, l1=0.2, dropout=0.2, weight_init="lecun", quantiles=False),
    replace(WAVY, waves=1.5, ramps=0, decay=0.1, dropout=0.1, quantiles=True),
    replace(WIDE, rate=0.6, generated=RANKED),
    replace(DEEP, epochs=1, l1=1, weight_init="data", embedding_rate=0.3, generated=()),
    replace(MUON, waves=0.15, ramps=8, epochs=1, l1=0.1, dropout=0, generated=ARITHMETIC),
    replace(SHALLOW, waves=0.5, generated=("ranks",)),
    replace(DEEP, epochs=0.6, rate=0.3, l1=1, dropout=0.05, input_dropout=0, quantiles=False),
    replace(WAVY, epochs=1, decay=0.4, ramps=24, generated=SEARCHED),
)

#: Up to so many rows, folds cannot tell networks apart, and a fit should be over at once.
_FEW_ROWS = 400
_PATIENT_EPOCHS = 240


def _styles(facts: Facts) -> list[Style]:
    """The default's: all that about three times the work of one setting buys, or less."""
    if facts.n_rows <= _FEW_ROWS or facts.nonzeros_per_row is not None:
        return []
    if facts.n_rows >= 100_000:
        return [DEEP]
    if facts.n_units < 500:  # One setting has few folds already, so none are saved.
        return [SHALLOW, DEEP]
    if facts.task == "regression":
        return [MUON, WAVY, replace(DEEP, generated=ARITHMETIC)]
    if facts.task != "binary":
        return [DEEP, MUON, SHALLOW]
    # Few labels need smoothing most, and many bear a closer fit.
    fourth = [WIDE] if facts.n_rows <= 5000 else [MUON] if facts.n_rows > 10_000 else []
    return [DEEP, WAVY, SHALLOW, *fourth]


def n_folds(fixed: Params, facts: Facts, usual: int) -> int:
    """Networks of several kinds on a few folds beat networks of one kind on many."""
    if fixed["preset"] == "best" or not _styles(facts):
        return usual
    return min(usual, 5 if facts.n_rows <= 20_000 else 4 if facts.n_rows <= 200_000 else 3)


def has_styles(params: Params) -> bool:
    """Whether the network and its solver are of the kind that the styles were made for."""
    solver = params["solver"]._name if "solver" in params else "adamw"
    return solver in NORMALIZED and params.get("hidden_layer_sizes") != ()


def propose(first: Params, facts: Facts, seed: int) -> Portfolio:
    """``first`` holds the first candidate's settings, as their readers give them."""
    rng, best = np.random.default_rng(seed), first["preset"] == "best"
    linear = [] if has_long_text(facts) else _linear(first, facts)
    if not has_styles(first) or facts.nonzeros_per_row is not None:
        if not best:
            return Portfolio(linear)
        near = (_near(first, facts, rng) for _ in count())
        return Portfolio([*linear, *(next(near) for _ in range(8))], near)
    styles = [style.changes(first, facts) for style in (_BEST if best else _styles(facts))]
    styles = [varied(changes, place, facts) for place, changes in enumerate(styles)]
    candidates = [*styles[:3], *linear, *_patient(first, facts), *styles[3:]]
    more = (varied(drawn(rng).changes(first, facts), place, facts) for place in count())
    return Portfolio(candidates, more if best else None)


def _linear(first: Params, facts: Facts) -> list[dict[str, Any]]:
    """A ridge or logistic regression, where there are few enough rows for a network to lose."""
    n_weights = facts.n_inputs * facts.n_outputs
    if facts.n_rows > max(20_000, 20 * n_weights) or n_weights > 1e6:
        return []
    if not first["hidden_layer_sizes"] or not first["solver"]._first_order:
        return []
    # As if all inputs shared a fixed amount of signal. Rows of words have about length 1.
    strength = 0.1 if facts.is_text else min(0.02 * facts.n_inputs, 10)
    usual = {
        "hidden_layer_sizes": (),
        "solver": "lbfgs",
        "dtype": first["dtype"].name,
        "alpha": 0.0,
        "penalty": Penalty(l2=strength / facts.n_rows),
        "max_iter": 60,
        "n_iter_no_change": 6,
        "tol": 1e-7,
    }
    if facts.n_rows > _FEW_ROWS or not 1 < len(facts.numeric) < facts.n_rows / 2:
        return [usual]
    numbers = numbers_of(facts.sample.X)[:, facts.numeric]
    narrowest = np.linalg.eigvalsh(np.corrcoef(numbers, rowvar=False))[0]
    if not narrowest < 0.02:
        return [usual]
    # Under the usual penalty, no candidate would find the difference of two close columns.
    weak = strength * float(f"{max(narrowest, 1e-5):.0e}") / facts.n_rows
    changes = {"penalty": Penalty(l2=weak), "n_iter_no_change": 30, "tol": 0.0}
    return [usual, usual | changes | {"generated_features": ["differences"]}]


def _patient(first: Params, facts: Facts) -> list[dict[str, Any]]:
    """Few rows get few epochs, which suits noise but stops short of a clean curve."""
    if (
        facts.n_rows > _FEW_ROWS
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


def _near(first: Params, facts: Facts, rng: np.random.Generator) -> dict[str, Any]:
    """A small change that suits any solver and any rows."""
    changes: dict[str, Any] = {}
    if first["solver"]._first_order:
        changes["input_dropout"] = round(rng.uniform(0, 0.5 if facts.is_text else 0.15), 3)
        changes["learning_rate_init"] = first["learning_rate_init"] * 2 ** rng.uniform(-1.5, 1)
    else:
        changes["alpha"] = 10 ** rng.uniform(-3, 1)
    if facts.nonzeros_per_row is None and rng.random() < 0.7:
        changes["generated_features"] = [*SEARCHED]
    return changes
