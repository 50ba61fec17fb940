"""The kinds of stage that a layered network is made of."""

from skmlp._base.plain import saved_as
from skmlp._network.stages.base import Stage
from skmlp._network.stages.embedding import Embedder
from skmlp._network.stages.layers import Linear, Nonlinearity, Scales

__all__ = ["STAGES", "Embedder", "Linear", "Nonlinearity", "Scales", "Stage"]

STAGES: dict[str, type[Stage]] = {
    kind.tag: saved_as(kind.tag)(kind) for kind in (Embedder, Scales, Linear, Nonlinearity)
}
