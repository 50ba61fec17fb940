"""The candidates that recipe 2 tries beside its first."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from skmlp._params.facts import Facts
from skmlp._params.recipes.first import Params
from skmlp.preprocessing._folds.search import KINDS


class Portfolio(NamedTuple):
    """Changes to the first candidate's parameters, the most promising first.

    A change of a parameter that the user has fixed is dropped. If that is a candidate's first
    change, the whole candidate is.
    """

    candidates: list[dict[str, Any]]
    more: Iterator[dict[str, Any]] | None = None  # to go on with, under ``max_time``
    most: int | None = None  # how many of them the model may keep


def propose(first: Params, facts: Facts, seed: int) -> Portfolio:
    """``first`` holds the first candidate's settings, as their readers give them."""
    if facts.n_rows < 500 or facts.nonzeros_per_row is not None:
        return Portfolio([])
    candidates: list[dict[str, Any]] = [
        {"generated_features": [*KINDS[:6]]},
        {"generated_features": ["ranks"]},
    ]
    if first["preset"] != "best":
        return Portfolio(candidates)
    more = _drawn(first, np.random.default_rng(seed))
    return Portfolio([*candidates, *islice(more, 12)], more)


def _drawn(first: Params, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    while True:
        yield {
            "learning_rate_init": first["learning_rate_init"] * 2 ** rng.uniform(-1.5, 1.5),
            "input_dropout": rng.uniform(0, 0.15),
        }
