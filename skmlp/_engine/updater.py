"""From a summed gradient to new weights, on arrays: penalties, clipping, step and norm limits."""

import numpy as np

from skmlp._base.typing import Tensor
from skmlp._engine.backend import Backend
from skmlp._engine.rules import MATRIX_RULES, RULES, UpdateStep
from skmlp._engine.settings import Method
from skmlp._engine.tables import TokenEmbedding
from skmlp._network.base import Network


class Updater:
    """Works in place on the flat weights, slots and gradient that it is given."""

    def __init__(
        self,
        backend: Backend,
        network: Network,
        method: Method,
        weights: Tensor,
        slots: Tensor,
        gradient: Tensor,
    ) -> None:
        self.backend, self.network, self.method = backend, network, method
        self.weights, self.slots, self.gradient = weights, slots, gradient
        pairs = list(zip(network.blocks, method.blocks, strict=True))
        self.tables = [
            TokenEmbedding(backend, block, settings, (weights, slots, gradient))
            for block, settings in pairs
            if block.field and not settings.frozen
        ]
        self.total_weight: Tensor = 1.0  # of the last gradient that was finished
        self.limits = [
            (slice(block.start, block.stop), backend.asarray(np.reshape(limits, (2, -1))))
            for block, settings in pairs
            if (limits := network.limits.get(block.name)) and not settings.frozen
        ]
        self.factors = {name: self._spread(name) for name in ("rate", "decay", "alpha", "l1", "l2")}
        # Neighbouring blocks are updated together: on a GPU the cost is per operation.
        self.free: list[tuple[slice, tuple[int, ...] | None]] = []
        self.frozen: list[slice] = []
        whole = method.rule.name in MATRIX_RULES
        for block, settings in pairs:
            span, shape = slice(block.start, block.stop), settings.matrix if whole else None
            if settings.frozen:
                self.frozen.append(span)
            elif block.field:
                continue
            elif (
                self.free
                and self.free[-1][0].stop == span.start
                and not (shape or self.free[-1][1])
            ):
                self.free[-1] = slice(self.free[-1][0].start, span.stop), None
            else:
                self.free.append((span, shape))

    def _spread(self, name: str) -> Tensor | None:
        """A setting of the blocks as a value per parameter, or None if it is 0 throughout."""
        pairs = zip(self.network.blocks, self.method.blocks, strict=True)
        values = np.array([0 if b.field else getattr(s, name) for b, s in pairs], dtype=float)
        sizes = [block.stop - block.start for block in self.network.blocks]
        return self.backend.asarray(values.repeat(sizes)) if values.any() else None

    def finish(self, total_weight: Tensor) -> Tensor:
        """As `Engine.finish_gradient`."""
        xp, weights, gradient = self.backend.xp, self.weights, self.gradient
        penalty, self.total_weight = 0.0, total_weight
        for table in self.tables:
            table.add_penalty()
        if (alpha := self.factors["alpha"]) is not None:
            pull = alpha * weights
            gradient += pull
            penalty = 0.5 * (pull * weights).sum() / total_weight
        gradient /= total_weight
        if (l2 := self.factors["l2"]) is not None:
            pull = l2 * weights
            gradient += pull
            penalty = penalty + 0.5 * (pull * weights).sum()
        if (l1 := self.factors["l1"]) is not None:
            pull = l1 * xp.sign(weights)
            gradient += pull
            penalty = penalty + (pull * weights).sum()
        for span in self.frozen:
            gradient[span] = 0
        return penalty

    def apply(self, step: UpdateStep, strength: Tensor) -> None:
        """As `Engine.apply`."""
        for table in self.tables:  # First, so that clipping does not see them.
            table.step(step.rate, self.total_weight)
        self._clip()
        rule, rates, decay = self.method.rule, self.factors["rate"], self.factors["decay"]
        for span, shape in self.free:
            weights = self.weights[span]
            if decay is not None:
                weights *= 1 - step.rate * strength * decay[span]
            if rule.custom is None:
                rate = 0.0 if rates is None else step.rate * rates[span].reshape(shape or -1)
                weights += self._change(span, shape, step._replace(rate=rate))
        if rule.custom is not None:
            self._custom_step(step)
        self._limit_norms()
        for span, bounds in self.limits:
            self.weights[span] = self.backend.xp.clip(self.weights[span], bounds[0], bounds[1])

    def _change(self, span: slice, shape: tuple[int, ...] | None, step: UpdateStep) -> Tensor:
        xp, rule = self.backend.xp, self.method.rule
        gradient, slots = self.gradient[span], self.slots[:, span]
        if shape is None:
            return RULES[rule.name](xp, gradient, slots, rule, step)
        gradient, slots = gradient.reshape(shape), slots.reshape(len(slots), *shape)
        return MATRIX_RULES[rule.name](xp, gradient, slots, rule, step).reshape(-1)

    def _clip(self) -> None:
        xp, gradient = self.backend.xp, self.gradient
        if limit := self.method.clip_value:
            gradient[...] = xp.clip(gradient, -limit, limit)
        if limit := self.method.clip_norm:
            gradient *= limit / xp.clip(xp.sqrt((gradient * gradient).sum()), limit, None)

    def _custom_step(self, step: UpdateStep) -> None:
        custom, host = self.method.rule.custom, self.backend.to_numpy
        assert custom is not None
        for block, settings in zip(self.network.blocks, self.method.blocks, strict=True):
            if settings.frozen or block.field or block.start == block.stop:
                continue
            span = slice(block.start, block.stop)
            slots = host(self.slots[:, span]).reshape(len(self.slots), *block.shape).copy()
            change = custom(
                host(self.weights[span]).reshape(block.shape),
                host(self.gradient[span]).reshape(block.shape),
                slots,
                float(step.rate) * settings.rate,
                int(step.t),
            )
            self.slots[:, span] = self.backend.asarray(slots.reshape(len(slots), change.size))
            self.weights[span] += self.backend.asarray(change.ravel())

    def _limit_norms(self) -> None:
        xp = self.backend.xp
        arrays = self.network.split(self.weights) if self.method.norms else {}
        for limits in self.method.norms:
            coef, bias = arrays[f"coef_{limits.layer}"], arrays[f"intercept_{limits.layer}"]
            norm = xp.sqrt((coef * coef).sum(0) + (bias * bias if limits.include_bias else 0))
            # A zero vector has no direction to stretch along, and stays zero.
            factor = xp.clip(norm, limits.min_norm, limits.max_norm) / xp.where(norm > 0, norm, 1.0)
            coef *= factor
            if limits.include_bias:
                bias *= factor
