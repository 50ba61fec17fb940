"""The base of the option objects: optimizers, schedules, losses and regularisers."""

import numpy as np
from sklearn.base import BaseEstimator


class Option(BaseEstimator):
    """Plain settings with ``get_params`` and ``set_params``. An option holds no training state."""

    def _check(self, name: str) -> None:
        """Raise if a field is invalid. ``name`` is the parameter that holds this object."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Option) or type(other) is not type(self):
            return NotImplemented
        theirs = other.get_params(deep=False)
        return all(np.array_equal(v, theirs[k]) for k, v in self.get_params(deep=False).items())

    def __hash__(self) -> int:
        # Fields can change, so they stay out of the hash; search results still group by value.
        return hash(type(self))
