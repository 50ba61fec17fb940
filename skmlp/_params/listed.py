"""The user's ``candidates``: a list of dicts, a grid, or a sampler."""

from collections.abc import Mapping
from copy import copy, deepcopy
from typing import TypeAlias

from sklearn.model_selection import ParameterGrid, ParameterSampler

from skmlp._base.checks import InvalidParameterError, invalid
from skmlp._params.declare import Params

Listed: TypeAlias = list | ParameterGrid | ParameterSampler

MOST_CANDIDATES = 10_000
_FORMS = "a list of at least one dict of parameters, a grid, a ParameterSampler, None or 'auto'"


def read_candidates(name: str, value: object) -> Listed:
    """A dict becomes a grid. Nothing is drawn yet, since every candidate reads this again."""
    if isinstance(value, Mapping):
        try:
            value = ParameterGrid(dict(value))
        except (TypeError, ValueError) as error:
            raise InvalidParameterError(
                f"A dict in {name} is a grid, and needs a list of values for each parameter. Wrap "
                f"distributions in a ParameterSampler, and a single setting in a list. {error}"
            ) from error
    if isinstance(value, list | tuple) and all(isinstance(each, Mapping) for each in value):
        value = list(value)
    elif not isinstance(value, ParameterGrid | ParameterSampler):
        raise invalid(name, value, _FORMS)
    # The built-in `len` overflows on the size of a large grid.
    if not (n_candidates := value.__len__()):
        raise invalid(name, value, _FORMS)
    if n_candidates > MOST_CANDIDATES:
        raise InvalidParameterError(
            f"{name} has {n_candidates:,} settings, and at most {MOST_CANDIDATES:,} can be tried. "
            "Draw some with a ParameterSampler."
        )
    return value


def follows_seed(candidates: object) -> bool:
    """Whether it is a sampler that leaves its draws to the fit's seed."""
    return isinstance(candidates, ParameterSampler) and candidates.random_state is None


def expanded(candidates: Listed, seed: int) -> list[Params]:
    """Each candidate's changes. A sampler is left as it was, so that it draws the same again."""
    if isinstance(candidates, ParameterSampler):
        own, candidates = candidates.random_state, copy(candidates)
        candidates.random_state = seed if own is None else deepcopy(own)
    return [dict(changes) for changes in candidates]
