"""Choosing an engine by name."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from skmlp._base.checks import invalid
from skmlp._base.typing import Matrix, NDArray
from skmlp._base.warn import warn
from skmlp._engine import native
from skmlp._engine.array import ArrayEngine
from skmlp._engine.interface import BLOCK_ROWS, Engine, Trained
from skmlp._engine.settings import Method
from skmlp._network.base import Network
from skmlp._network.dense import DenseNetwork
from skmlp._network.inputs import take_columns

_NO_CORE = (
    "skmlp's compiled core was not found. Install a C++17 compiler and reinstall skmlp, and check "
    "that a source checkout in the working directory does not hide the installed package."
)


@cache
def _warn_once_of_numpy() -> None:
    warn(f"Training on NumPy, which is several times slower. {_NO_CORE}", RuntimeWarning)


def resolve_engine(name: Any) -> str:
    """The engine that a value of the ``engine`` parameter stands for here."""
    if not (
        isinstance(name, str)
        and re.fullmatch(r"auto|native|numpy|torch|cuda(:(0|[1-9][0-9]*))?", name)
    ):
        raise invalid("engine", name, "'auto', 'native', 'numpy', 'torch', 'cuda' or 'cuda:<n>'")
    if name == "native" and not native.AVAILABLE:
        raise ImportError(f"engine='native' is not available: {_NO_CORE}")
    if name == "auto" and not native.AVAILABLE:
        _warn_once_of_numpy()
        return "numpy"
    if name.startswith(("torch", "cuda")):
        _check_torch(name)
    return "native" if name == "auto" else name


def _check_torch(name: str) -> None:
    try:
        from skmlp._engine.torch_backend import check_device
    except ImportError as error:
        raise ImportError(
            f"engine={name!r} needs PyTorch. Install it with: pip install torch"
        ) from error
    if name != "torch":
        check_device(name)


def make_engine(
    name: str, network: Network, method: Method, weights: NDArray, slots: NDArray, seed: int
) -> Engine:
    """An engine by its resolved name."""
    if name == "native":
        return native.NativeEngine(network, method, weights, slots, seed)
    if name == "numpy":
        return ArrayEngine(network, method, weights, slots, seed)
    from skmlp._engine.torch_backend import CudaBackend, TorchBackend
    from skmlp._engine.torch_engine import TorchEngine

    backend = TorchBackend(weights.dtype) if name == "torch" else CudaBackend(weights.dtype, name)
    return TorchEngine(network, method, weights, slots, seed, backend)


def raw_outputs(
    name: str, members: Sequence[Trained], X: Matrix, dtype: np.dtype, n_threads: int
) -> list[NDArray]:
    """Those of each network. Any engine but ``"numpy"`` predicts natively if it can."""
    if name == "numpy" or not native.AVAILABLE:
        return [_on_numpy(member, X, dtype) for member in members]
    X = X.astype(dtype, copy=False)
    if len(members) > 1 and all(type(member.network) is DenseNetwork for member in members):
        return native.predict_together(members, X, n_threads)
    return [
        native.predict(network, arrays, take_columns(X, columns), n_threads)
        for network, arrays, columns in members
    ]


def _on_numpy(member: Trained, X: Matrix, dtype: np.dtype) -> NDArray:
    network, arrays, columns = member
    # BLAS rounds by the shape of the whole call. In float64 that stays far below float32's digits.
    wide = {key: value.astype(np.float64, copy=False) for key, value in arrays.items()}
    wide |= network.constants
    outputs = np.empty((X.shape[0], network.n_outputs))
    for start in range(0, X.shape[0], BLOCK_ROWS):
        rows = take_columns(X[start : start + BLOCK_ROWS], columns)
        rows = rows.astype(dtype, copy=False).astype(np.float64)
        outputs[start : start + BLOCK_ROWS] = network.forward(np, wide, rows).outputs
    return outputs
