"""One encoder for each kind of column, and the registry."""

from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.base import Encoder
from skmlp.preprocessing._encoders.categories import Categories
from skmlp.preprocessing._encoders.codes import Codes
from skmlp.preprocessing._encoders.dates import Cycles
from skmlp.preprocessing._encoders.ids import Ids
from skmlp.preprocessing._encoders.late_categories import LateCategories
from skmlp.preprocessing._encoders.numbers import Numbers
from skmlp.preprocessing._encoders.offsets import Offsets
from skmlp.preprocessing._encoders.ranges import Ranges
from skmlp.preprocessing._encoders.spans import DateDifferences, Horizon
from skmlp.preprocessing._encoders.sparse import SparseNumbers
from skmlp.preprocessing._encoders.tails import Tails
from skmlp.preprocessing._encoders.vectors import Vectors

__all__ = ["ENCODERS", "Categories", "Cycles", "Encoder", "Numbers", "SparseNumbers", "Tails"]

#: In the order of their outputs. They choose their columns from the last to the first.
ENCODERS: tuple[type[Encoder], ...] = (
    *(Numbers, Tails, Cycles, DateDifferences, Horizon, Ranges, LateCategories),
    *(Ids, Categories, Codes, Bags, Vectors, SparseNumbers, Offsets),
)
