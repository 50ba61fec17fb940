"""The layered network, and the readable definition of its forward and backward passes."""

from dataclasses import dataclass
from itertools import pairwise

from skmlp._base.plain import saved_as
from skmlp._base.typing import Matrix, Namespace, NDArray, Tensor
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.base import Arrays, Drop, Network, Tape
from skmlp._network.embedding import Embedder


@saved_as("dense_network")
@dataclass(frozen=True, eq=False)
class DenseNetwork(Network):
    """Columns and their embedding, a scale for each, hidden layers, and a linear output layer.

    With ``slopes`` a hidden unit gives z + slope·(f(z) − z) in place of f(z). Sparse rows are
    taken only by a network that has neither an embedding nor input scales.
    """

    n_inputs: int
    widths: tuple[int, ...]  # of the hidden layers, then of the output
    activations: tuple[str, ...]  # one per hidden layer
    embedder: Embedder | None = None
    input_scales: bool = False
    slopes: bool = False

    @property
    def n_outputs(self) -> int:
        return self.widths[-1]

    @property
    def first_width(self) -> int:
        """Inputs of the first layer: the columns, then their embedding."""
        return self.n_inputs + (self.embedder.width if self.embedder else 0)

    @property
    def constants(self) -> dict[str, NDArray]:
        if self.embedder is None:
            return {}
        return {
            "embedded_columns": self.embedder.columns,
            "ramp_start": self.embedder.ramp_starts,
            "ramp_slope": self.embedder.ramp_slopes,
        }

    def block_shapes(self) -> list[tuple[str, str, int, tuple[int, ...]]]:
        shapes = self.embedder.block_shapes() if self.embedder else []
        if self.input_scales:
            shapes.append(("input_scale", "input_scale", 0, (self.first_width,)))
        for layer, (fan_in, fan_out) in enumerate(pairwise((self.first_width, *self.widths))):
            shapes.append((f"coef_{layer}", "coef", layer, (fan_in, fan_out)))
            shapes.append((f"intercept_{layer}", "intercept", layer, (fan_out,)))
            if self.slopes and layer < len(self.activations):
                shapes.append((f"slope_{layer}", "slope", layer, (fan_out,)))
        return shapes

    def first_inputs(
        self, xp: Namespace, arrays: Arrays, X: Matrix, saved: dict[str, Tensor]
    ) -> Tensor:
        """What the first layer is given, before dropout."""
        if self.embedder:
            X = xp.concatenate([X, self.embedder.forward(xp, arrays, X, saved)], axis=1)
        saved["unscaled"] = X
        return X * arrays["input_scale"] if self.input_scales else X

    def forward(self, xp: Namespace, arrays: Arrays, X: Matrix, drop: Drop | None = None) -> Tape:
        tape = Tape()
        values = self.first_inputs(xp, arrays, X, tape.saved)
        for layer in range(len(self.widths)):
            values, mask = drop(layer, values) if drop else (values, None)
            tape.saved[f"inputs_{layer}"], tape.saved[f"mask_{layer}"] = values, mask
            z = values @ arrays[f"coef_{layer}"] + arrays[f"intercept_{layer}"]
            tape.sums.append(z)
            if layer < len(self.activations):
                values = ACTIVATIONS[self.activations[layer]].value(xp, z)
                tape.saved[f"activated_{layer}"] = values
                if self.slopes:
                    values = z + arrays[f"slope_{layer}"] * (values - z)
                tape.hidden.append(values)
        tape.outputs = z
        return tape

    def backward(
        self,
        xp: Namespace,
        arrays: Arrays,
        tape: Tape,
        delta: Tensor,
        gradients: Arrays | None,
        flat_spot: float = 0.0,
    ) -> Tensor | None:
        for layer in reversed(range(len(self.widths))):
            if layer < len(self.activations):
                delta = self._through_units(xp, arrays, tape, layer, delta, gradients, flat_spot)
            if gradients is not None:
                gradients[f"coef_{layer}"][...] += tape.saved[f"inputs_{layer}"].T @ delta
                gradients[f"intercept_{layer}"][...] += delta.sum(0)
                if layer == 0 and not (self.embedder or self.input_scales):
                    return None
            delta = delta @ arrays[f"coef_{layer}"].T
            if (mask := tape.saved[f"mask_{layer}"]) is not None:
                delta = delta * mask
        return self._through_inputs(xp, arrays, tape, delta, gradients)

    def _through_units(
        self,
        xp: Namespace,
        arrays: Arrays,
        tape: Tape,
        layer: int,
        delta: Tensor,
        gradients: Arrays | None,
        flat_spot: float,
    ) -> Tensor:
        z, activated = tape.sums[layer], tape.saved[f"activated_{layer}"]
        derivative = ACTIVATIONS[self.activations[layer]].derivative(xp, z, activated)
        if flat_spot and self.activations[layer] == "logistic":
            derivative = derivative + flat_spot
        if self.slopes:
            derivative = 1 + arrays[f"slope_{layer}"] * (derivative - 1)
            if gradients is not None:
                gradients[f"slope_{layer}"][...] += (delta * (activated - z)).sum(0)
        return delta * derivative

    def _through_inputs(
        self, xp: Namespace, arrays: Arrays, tape: Tape, delta: Tensor, gradients: Arrays | None
    ) -> Tensor | None:
        if self.input_scales:
            if gradients is not None:
                gradients["input_scale"][...] += (delta * tape.saved["unscaled"]).sum(0)
            delta = delta * arrays["input_scale"]
        delta, appended = delta[:, : self.n_inputs], delta[:, self.n_inputs :]
        if self.embedder:
            embedded = self.embedder.backward(xp, arrays, tape.saved, appended, gradients)
            if embedded is not None:
                delta[:, arrays["embedded_columns"]] += embedded
        return delta if gradients is None else None
