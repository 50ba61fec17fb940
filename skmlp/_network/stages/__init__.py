"""The kinds of stage that a layered network is made of, in the order in which they may come."""

from skmlp._base.plain import saved_as
from skmlp._network.stages.base import Stage
from skmlp._network.stages.embedding import Embedder
from skmlp._network.stages.layers import Linear, Nonlinearity, Scales
from skmlp._network.stages.linear_path import LinearPath
from skmlp._network.stages.offset import Mute, Offset
from skmlp._network.stages.tokens import Pooled, Products, TokenPath

__all__ = ["STAGES", "Embedder", "Linear", "LinearPath", "Mute", "Nonlinearity", "Offset"]
__all__ += ["Pooled", "Products", "Scales", "Stage", "TokenPath"]

_KINDS = (
    *(Mute, Embedder, Pooled, Scales),
    *(Linear, Nonlinearity),
    *(LinearPath, TokenPath, Products, Offset),
)
STAGES: dict[str, type[Stage]] = {kind.tag: saved_as(kind.tag)(kind) for kind in _KINDS}
