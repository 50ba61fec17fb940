"""Names for the kinds of array that travel through the package."""

from typing import Any, Protocol, TypeAlias

import numpy.typing as npt

NDArray: TypeAlias = npt.NDArray[Any]
#: A C-ordered float array, or a CSR matrix.
Matrix: TypeAlias = Any
#: A NumPy array or a torch tensor, whichever the backend works on.
Tensor: TypeAlias = Any
#: The ``numpy`` or ``torch`` module. Formulas use only what the two spell alike.
Namespace: TypeAlias = Any
#: Whatever a user may pass as X: an array, a sparse matrix, a data frame, nested lists.
Table: TypeAlias = Any


class Transformer(Protocol):
    """One of scikit-learn's, of ours, or of a user's."""

    def fit(self, X: Table, y: Any = None) -> Any: ...

    def transform(self, X: Table) -> Table: ...


#: A fitted model's; with None, X goes to the network as it is.
Preprocessor: TypeAlias = Transformer | None
