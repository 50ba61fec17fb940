"""Scoring validation rows that lie on several ranks."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._engine.settings import Data
from skmlp._estimators.judge import Judge
from skmlp._model.member import Member
from skmlp._network.dense import layered


class SharedJudge(Judge):
    """Gathers the validation rows' outputs and targets, but not their X. ``y`` is `Sharded`."""

    def score(
        self,
        outputs: Callable[[], NDArray],
        snapshot: Callable[[], Member],
        data: Data,
        rows: NDArray,
    ) -> float:
        assert self.y is not None
        raw, y = outputs(), self.y[rows]
        gathered = Data(raw, y, None if data.weights is None else data.weights[rows])
        score = math.nan
        if np.isfinite(raw).all():
            score = Judge(self.model, self.scoring, y=y).score(
                lambda: raw, lambda: _passing_through(snapshot()), gathered, np.arange(len(rows))
            )
        return data.X.layout.group.broadcast("a score", score)


def _passing_through(member: Member) -> Member:
    """A member whose outputs are its inputs: a scorer wants a model, and these are its outputs."""
    width = member.network.n_outputs
    network = layered(width, (width,), ())
    return replace(
        member, network=network, coefs=[np.eye(width)], intercepts=[np.zeros(width)], extras={}
    )
