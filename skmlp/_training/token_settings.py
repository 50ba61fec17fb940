"""How each embedding table is trained. The rule itself is in `_engine/tables.py`."""

from typing import NamedTuple

from skmlp._engine.settings import BlockSettings, TableSettings
from skmlp._network.base import Block


class _Choice(NamedTuple):
    rate: float  # on the gradient of one row, at the top of the schedule
    damping: float
    alpha: float = 0.0


#: By role and by whether the field is an id: for classification, and for regression.
_CHOICES = {
    ("pooled", False): (_Choice(0.15, 30), _Choice(0.2, 30)),
    ("token_path", False): (_Choice(0.7, 30), _Choice(0.02, 30)),
    ("token_path", True): (_Choice(0.1, 1), _Choice(0.1, 1)),
    ("products", True): (_Choice(0.6, 1, alpha=0.18), _Choice(0.6, 1, alpha=0.18)),
}


def table_settings(
    block: Block, regression: bool, learning_rate: float, dropout: float
) -> BlockSettings:
    """A table follows the schedule, but not the solver's learning rate, which is in other units."""
    is_id = block.field == "id"
    rate, damping, alpha = _CHOICES[block.role, is_id][regression]
    dropout = 0.0 if is_id else dropout
    table = TableSettings(damping, dropout, 1 / (1 - dropout))
    return BlockSettings(rate / learning_rate, alpha=alpha, table=table)
