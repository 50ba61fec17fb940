"""A stand-in for a CUDA graph that works on the CPU, and has the same limits.

It records torch's operations with the very tensors and numbers that they were given, and replays
them without running any of the step's Python. What CUDA refuses to capture fails here too.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode

READS_VALUES = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "repeat_interleave"}


class RecordedGraph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Skipping it would import it, which takes seconds.

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        named, name = named or {}, operation.overloadpacket.__name__
        assert name not in READS_VALUES, f"{name} would make the host wait"
        assert name != "lift_fresh" or not arguments[0].ndim, "an array would be sent to the device"
        if name.startswith("index") and isinstance(arguments[1], list):
            assert all(i is None or i.dtype != torch.bool for i in arguments[1]), "a mask index"
        # Where vmap batches an index, torch before 2.7 adds a further one that is on the CPU.
        if name == "index":
            assert len(arguments[1]) == 1, "an index for each member"
        if operation._schema.is_mutable:
            target = named.get("out", arguments[0])
            self.overwritten.append((target, target.clone()))
        result = operation(*arguments, **named)
        if not operation.is_view:
            self.operations.append((operation, arguments, named, result))
        return result

    def replay(self):
        RecordedGraph.replays += 1
        for operation, arguments, named, result in self.operations:
            result.copy_(operation(*arguments, **named))


@contextmanager
def capture(graph, stream, capture_error_mode):
    """As ``torch.cuda.graph``: a capture changes no tensor."""
    with graph:
        yield
    for target, values in reversed(graph.overwritten):
        target.copy_(values)
