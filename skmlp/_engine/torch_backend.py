"""Arrays on torch. All the code that is particular to CUDA is `CudaBackend` and `CapturedStep`."""

import gc
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch

from skmlp._base.typing import Matrix, NDArray, Tensor
from skmlp._engine.backend import Backend

#: ``replay(step)`` does what ``step()`` would. It must be given an equivalent step every time.
Replay: TypeAlias = Callable[[Callable[[], None]], None]

# torch's thread count belongs to the process, and so does the one capture that CUDA allows.
_TURN = threading.RLock()


class TorchBackend(Backend):
    """Tensors on the CPU, which share their memory with NumPy's arrays."""

    name = "torch"
    xp = torch
    device = torch.device("cpu")
    asynchronous = False

    def __init__(self, dtype: np.dtype) -> None:
        super().__init__(dtype)
        self.float_type = getattr(torch, np.dtype(dtype).name)

    def asarray(self, values: NDArray) -> Tensor:
        return self.send(super().asarray(values))

    def send(self, values: NDArray) -> Tensor:
        """The values on the device, in their own dtype."""
        return _wrap(values)

    def send_into(self, target: Tensor, values: NDArray) -> None:
        """Copy values into a tensor."""
        target.copy_(_wrap(values))

    def to_numpy(self, values: Tensor) -> NDArray:
        return values.cpu().numpy()

    def to_float(self, values: Tensor) -> Tensor:
        return values.to(self.float_type)

    def arange(self, stop: int) -> Tensor:
        return torch.arange(stop, device=self.device)

    def places(self, values: Matrix) -> tuple[Tensor, Tensor] | None:
        return None if isinstance(values, torch.Tensor) else (values.rows, values.columns)

    def scale_entries(self, values: Matrix, factors: Tensor) -> Matrix:
        return values.scaled(factors)

    def can_hold(self, arrays: list[NDArray]) -> bool:
        """Whether these may stay on the device. Sharing a read-only array would take a copy."""
        return all(array.flags.writeable for array in arrays)

    def keep(self, values: NDArray) -> Tensor:
        """As `send`, for a large array that stays."""
        return _wrap(values).to(self.device)

    def new_replay(self) -> Replay:
        """What runs a step again and again."""
        return lambda step: step()

    def limit_backlog(self) -> None:
        """Note that a large piece of work was queued. The CPU has no queue."""

    @contextmanager
    def working(self, n_threads: int) -> Iterator[None]:
        """The setting for all work on tensors, whatever the caller has set for models of theirs."""
        plain = torch.autocast(self.device.type, enabled=False)
        with _TURN, plain, torch.inference_mode(False), _full_precision():
            before = torch.get_num_threads()
            torch.set_num_threads(n_threads)
            try:
                yield
            finally:
                torch.set_num_threads(before)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Keep float32 products from being rounded to TF32 or bfloat16.

    Since torch 2.9 each backend has a setting besides the common one, which cannot be read while
    they disagree.
    """
    backends = torch.backends.cuda, torch.backends.mkldnn
    own = [backend.matmul for backend in backends] if hasattr(backends[1], "matmul") else []
    rounding = [(m, m.fp32_precision) for m in own if m.fp32_precision not in ("none", "ieee")]
    if own and not rounding:
        yield
        return
    for matmul, _ in rounding:
        matmul.fp32_precision = "ieee"
    common, exact = torch.get_float32_matmul_precision(), [(m, m.fp32_precision) for m in own]
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(common)
        for matmul, precision in exact + rounding:
            matmul.fp32_precision = precision


def _wrap(values: NDArray) -> Tensor:
    return torch.from_numpy(np.require(np.asarray(values), requirements=["C", "W"]))


class CudaBackend(TorchBackend):
    """Tensors on one GPU. All work goes to one stream, so it needs no further ordering."""

    asynchronous = True
    block_rows = 16384

    def __init__(self, dtype: np.dtype, name: str) -> None:
        super().__init__(dtype)
        index = torch.device(name).index
        self.name = name
        self.device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
        self.stream = _stream(self.device.index)
        self._queued: deque[Any] = deque()

    def send(self, values: NDArray) -> Tensor:
        return _wrap(values).pin_memory().to(self.device, non_blocking=True)

    def send_into(self, target: Tensor, values: NDArray) -> None:
        # torch does not reuse a pinned block until the copies that read it are done.
        target.copy_(_wrap(values).pin_memory(), non_blocking=True)

    def keep(self, values: NDArray) -> Tensor:
        # torch refuses negative strides. A memory map is in order, and needs no copy on the host.
        return torch.tensor(np.ascontiguousarray(values), device=self.device)

    def can_hold(self, arrays: list[NDArray]) -> bool:
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        free = torch.cuda.mem_get_info(self.device)[0] + cached
        return sum(array.nbytes for array in arrays) <= free / 2

    def new_replay(self) -> Replay:
        return CapturedStep(self.stream)

    def limit_backlog(self) -> None:
        # Pinned memory would pile up if the host ran far ahead. The GPU still has work meanwhile.
        self._queued.append(self.stream.record_event())
        if len(self._queued) > 2:
            self._queued.popleft().synchronize()

    @contextmanager
    def working(self, n_threads: int) -> Iterator[None]:
        with super().working(n_threads), torch.cuda.device(self.device):  # noqa: SIM117
            with torch.cuda.stream(self.stream):
                yield


@cache
def _stream(index: int) -> Any:
    # The default stream cannot be captured, and torch caches memory for each stream apart.
    return torch.cuda.Stream(index)


class CapturedStep:
    """A `Replay` as a CUDA graph. The calls that warm cuBLAS up for the capture are real steps."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.warm_ups = stream, 3
        self.graph: Any = None

    def __call__(self, step: Callable[[], None]) -> None:
        if self.warm_ups:
            self.warm_ups -= 1
            step()
            return
        if self.graph is None:
            graph = torch.cuda.CUDAGraph()
            capture = torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local")
            with _no_collection(), capture:
                step()  # This records the kernels, and runs none.
            self.graph = graph
        self.graph.replay()


@contextmanager
def _no_collection() -> Iterator[None]:
    """CUDA gives a capture up if an earlier graph, left in a cycle, is destroyed during it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def check_device(name: str) -> None:
    """Raise unless torch can use the device that ``"cuda"`` or ``"cuda:n"`` names."""
    if not torch.cuda.is_available():
        cause = (
            "torch finds no GPU. Check the driver and CUDA_VISIBLE_DEVICES"
            if torch.backends.cuda.is_built()
            else f"torch {torch.__version__} was built without CUDA. Install a build with CUDA "
            "(see https://pytorch.org/get-started/locally/)"
        )
        raise RuntimeError(f"engine={name!r} is not available: {cause}, or use engine='auto'.")
    if int(name.partition(":")[2] or 0) >= (count := torch.cuda.device_count()):
        raise RuntimeError(
            f"engine={name!r} is not available: torch finds only 'cuda:0' to 'cuda:{count - 1}'."
        )
