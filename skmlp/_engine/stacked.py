"""Networks of equal shape, trained as one batch of networks.

A GPU takes as long to start a kernel for one small network as for thirty. So the update of one
`TorchEngine` is mapped over the stacked tensors of all, and no formula is written a second time.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import fields
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch

from skmlp._base.typing import NDArray, Tensor
from skmlp._engine.interface import Engine, Updates
from skmlp._engine.settings import Data
from skmlp._engine.torch_data import Source
from skmlp._engine.torch_engine import TorchEngine, update_table
from skmlp._network.dense import DenseNetwork

#: Puts the updates that were made for an engine into it, and returns what `Engine.train` would.
Result: TypeAlias = Callable[[], NDArray]
_CHANGING = ("weights", "slots")


class Stacks:
    """Finds the engines that can share a stack, and keeps each stack for as long as it fits."""

    def __init__(self) -> None:
        self._by_shape: dict[Hashable, Stack] = {}

    def train(self, work: Mapping[Engine, Updates]) -> dict[Engine, Result]:
        """Make the updates of those that have company. No engine changes until it is asked to."""
        groups: dict[Hashable, dict[TorchEngine, Updates]] = defaultdict(dict)
        for engine, updates in work.items():
            if isinstance(engine, TorchEngine) and (shape := _shape(engine, updates)):
                groups[shape][engine] = updates
        results: dict[Engine, Result] = {}
        earlier, self._by_shape = self._by_shape, {}
        for shape, group in groups.items():
            if len(group) == 1:
                continue
            stack = earlier.pop(shape, None)
            # The places of members that have ended run idle, which beats capturing a new graph.
            if not (stack and group.keys() <= {*stack.engines} and 2 * len(group) > len(stack)):
                stack = Stack(group)
            self._by_shape[shape] = stack
            if stack.source.resident:
                results.update(stack.train(group))
        return results


def _shape(engine: TorchEngine, updates: Updates) -> Hashable | None:
    """All that is in an update's code, as opposed to its tensors. None if it cannot be stacked."""
    network, method, source = engine.network, engine.method, updates.data.X
    if (
        not isinstance(network, DenseNetwork)
        or (method.loss.custom or method.rule.custom)
        or (source.sparse or not source.resident or updates.batch_size > source.block_rows)
    ):
        return None
    stages = [_form(stage) for stage in network.stages]
    return (
        *(*stages, network.n_inputs, engine.dtype, updates.batch_size, source.host.y.shape[1]),
        *((name, tensor.shape) for name, tensor in _tensors(engine).items()),
        *(block.shape for block in network.blocks),
        *((settings.frozen, settings.matrix) for settings in method.blocks),
        *((dropout.layer, dropout.kind) for dropout in method.dropouts),
        *(method.loss.name, method.loss.parameter, method.rule, method.norms),
        *(method.clip_value, method.clip_norm, method.flat_spot, method.rounded_layers),
    )  # fmt: skip


def _form(stage: Any) -> tuple[Any, ...]:
    """A stage without its arrays, which reach an update only as the network's constants."""
    values = [getattr(stage, field.name) for field in fields(stage)]
    return type(stage), *(value for value in values if not isinstance(value, np.ndarray))


def _tensors(engine: TorchEngine) -> dict[Any, Tensor]:
    """What may differ between the members of a stack."""
    updater = engine.updater
    return {
        **engine.buffers,
        "loss_constants": engine.loss_constants,
        "seed": torch.tensor(engine.seed),
        **{("constant", name): engine.arrays[name] for name in engine.network.constants},
        **{("factor", name): v for name, v in updater.factors.items() if v is not None},
        **{("limits", span.start): bounds for span, bounds in updater.limits},
        **{
            ("dropout", layer): torch.tensor(dropout.rate, dtype=torch.float64)
            for layer, dropout in engine.dropouts.items()
        },
    }


def _with_tensors(engine: TorchEngine, tensors: dict[Any, Tensor]) -> TorchEngine:
    """The inverse of `_tensors`: a copy of the engine that computes with these."""
    network, engine = engine.network, copy(engine)
    engine.updater = updater = copy(engine.updater)
    engine.buffers = {name: tensors[name] for name in engine.buffers}
    vars(updater).update(engine.buffers)
    engine.loss_constants, engine.seed = tensors["loss_constants"], tensors["seed"]
    engine.gradients = network.split(tensors["gradient"])
    constants = {name: tensors["constant", name] for name in network.constants}
    engine.arrays = network.split(tensors["weights"]) | constants
    updater.factors = {name: tensors.get(("factor", name)) for name in updater.factors}
    updater.limits = [(span, tensors["limits", span.start]) for span, _ in updater.limits]
    engine.dropouts = {
        layer: dropout._replace(rate=tensors["dropout", layer])
        for layer, dropout in engine.dropouts.items()
    }
    return engine


class Stack:
    """The tensors of some engines along a first axis, and their rows one after another."""

    def __init__(self, group: Mapping[TorchEngine, Updates]) -> None:
        self.engines, hosts = list(group), [updates.data.X.host for updates in group.values()]
        self.backend = backend = self.engines[0].backend
        self.batch_size = group[self.engines[0]].batch_size
        self.first_rows = np.cumsum([0, *(len(host.y) for host in hosts[:-1])])
        weights = [np.ones(len(h.y), h.X.dtype) if h.weights is None else h.weights for h in hosts]
        columns = [host.X for host in hosts], [host.y for host in hosts], weights
        with backend.working(1):
            self.source = Source(backend, Data(*map(np.concatenate, columns)))
            each = [_tensors(engine) for engine in self.engines]
            self.tensors = {
                name: torch.stack([own[name] for own in each]).to(backend.device)
                for name in each[0]
            }

    def __len__(self) -> int:
        return len(self.engines)

    def train(self, group: Mapping[TorchEngine, Updates]) -> dict[Engine, Result]:
        """Queue the updates of some of the engines, and only then wait for their costs."""
        places, source = {engine: self.engines.index(engine) for engine in group}, self.source
        with self.backend.working(self.engines[0].n_threads):
            n_updates = self._fill(group, places)
            replay = source.replays.setdefault("step", self.backend.new_replay())
            ends = {}
            for n_made in range(1, n_updates + 1):
                replay(self._step)
                for engine, updates in group.items():
                    if len(updates.rates) == n_made:  # Its place goes on, and nobody looks.
                        ends[engine] = [self.tensors[n][places[engine]].clone() for n in _CHANGING]
            costs = self.backend.to_numpy(source.tensors["costs"][:n_updates]).copy()
        return {
            engine: partial(_keep, engine, u, costs[: len(u.rates), places[engine]], ends[engine])
            for engine, u in group.items()
        }

    def _fill(self, group: Mapping[TorchEngine, Updates], places: dict[TorchEngine, int]) -> int:
        """Send all that the next updates read, and return their number."""
        size, n_updates = self.batch_size, max(len(updates.rates) for updates in group.values())
        order = np.zeros((n_updates, len(self), size), np.int64)
        table, previous_costs = np.ones((n_updates, len(self), 5)), np.zeros(len(self))
        for engine, updates in group.items():
            place, rows, n = places[engine], updates.rows, len(updates.rates)
            # A short last batch is filled up with one of its own rows, at a weight of zero.
            padded = np.pad(rows, (0, n * size - len(rows)), mode="edge")
            order[:n, place] = self.first_rows[place] + padded.reshape(n, size)
            table[:n, place, :4] = update_table(updates)
            table[:n, place, 4] = len(rows) - size * np.arange(n)
            previous_costs[place] = engine.previous_cost
            for name in _CHANGING:
                self.tensors[name][place].copy_(engine.buffers[name])
        self.source.fill("order", order)
        self.source.fill("table", table)
        self.source.fill("costs", np.zeros((n_updates, len(self), 2)))
        self.source.fill("previous_cost", previous_costs)
        self.source.fill("next_update", np.zeros(1, np.int64))
        return n_updates

    def _step(self) -> None:
        """One update of every member, under the rules of `TorchEngine._step`."""
        tensors = self.source.tensors
        next_update, previous = tensors["next_update"][:1], tensors["previous_cost"][: len(self)]
        rows, table = (tensors[name].index_select(0, next_update)[0] for name in ("order", "table"))
        batch = [
            tensors[name].index_select(0, rows.reshape(-1)).unflatten(0, rows.shape)
            for name in Data._fields
        ]
        costs = torch.vmap(self._update)(self.tensors, batch, table, previous)
        tensors["costs"].index_copy_(0, next_update, costs[None])
        next_update += 1

    def _update(
        self, own: dict[Any, Tensor], batch: list[Tensor], entry: Tensor, previous_cost: Tensor
    ) -> Tensor:
        (X, y, weights), positions = batch, self.backend.arange(self.batch_size)
        block = Data(X, y, weights * (positions < entry[4])), positions
        return _with_tensors(self.engines[0], own).update([block], entry[:4], previous_cost)


def _keep(engine: TorchEngine, updates: Updates, costs: NDArray, ends: list[Tensor]) -> NDArray:
    if not np.isfinite(costs).all():
        return engine.train(*updates)  # Alone, it stops short of the update that failed.
    with engine.backend.working(engine.n_threads):
        for name, values in zip(_CHANGING, ends, strict=True):
            engine.buffers[name].copy_(values)
    engine.previous_cost = float(costs[-1].sum())
    return costs
