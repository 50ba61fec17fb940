"""The update rules. Each advances its slots in place and returns the change to the weights."""

from collections.abc import Callable
from typing import NamedTuple

from skmlp._base.typing import Namespace, Tensor
from skmlp._engine.settings import RuleSettings


class UpdateStep(NamedTuple):
    """What differs from one update to the next. On a GPU these are tensors."""

    rate: Tensor  # the learning rate times the block's factor
    t: Tensor  # 1 at the first update
    cost_rose: Tensor


def _blend(average: Tensor, value: Tensor, keep: float) -> Tensor:
    average *= keep
    average += (1 - keep) * value
    return average


def _moments(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings) -> tuple[Tensor, Tensor]:
    mean, square = _blend(slots[0], g, c.beta_1), _blend(slots[1], g * g, c.beta_2)
    if c.variant:
        slots[2] = square = xp.maximum(slots[2], square)
    return mean, square


def _corrected_rate(c: RuleSettings, step: UpdateStep) -> Tensor:
    return step.rate * ((1 - c.beta_2**step.t) ** 0.5 / (1 - c.beta_1**step.t))


def _sgd(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    # The first gradient is not dampened: 0 ** (t − 1) is 1 there and 0 afterwards.
    share = 1 - c.dampening * (1 - 0.0 ** (step.t - 1))
    velocity = slots[0]
    velocity *= c.beta_1
    velocity -= step.rate * share * g
    return c.beta_1 * velocity - step.rate * g if c.variant else velocity


def _adam(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    mean, square = _moments(xp, g, slots, c)
    return -_corrected_rate(c, step) * mean / (xp.sqrt(square) + c.epsilon)


def _adamw(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    # Here epsilon is added after the bias correction, as in the paper and in torch.
    mean, square = _moments(xp, g, slots, c)
    epsilon = c.epsilon * (1 - c.beta_2**step.t) ** 0.5
    return -_corrected_rate(c, step) * mean / (xp.sqrt(square) + epsilon)


def _padam(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    mean, square = _moments(xp, g, slots, c)  # ``variant`` is always set
    return -_corrected_rate(c, step) * mean / (xp.sqrt(square) + c.epsilon) ** (2 * c.power)


def _adabelief(
    xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep
) -> Tensor:
    mean = _blend(slots[0], g, c.beta_1)
    surprise = _blend(slots[1], (g - mean) ** 2, c.beta_2)
    surprise += c.epsilon
    return -_corrected_rate(c, step) * mean / (xp.sqrt(surprise) + c.epsilon)


def _adamax(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    mean = _blend(slots[0], g, c.beta_1)
    slots[1] = peak = xp.maximum(c.beta_2 * slots[1], xp.abs(g))
    ratio = xp.where(peak > 0, mean / xp.where(peak > 0, peak, 1.0), 0.0)
    return -step.rate / (1 - c.beta_1**step.t) * ratio


def _adagrad(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    slots[0] += g * g
    return -step.rate * g / (xp.sqrt(slots[0]) + c.epsilon)


def _adadelta(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    square = _blend(slots[0], g * g, c.beta_2)
    move = g * xp.sqrt((slots[1] + c.epsilon) / (square + c.epsilon))
    _blend(slots[1], move * move, c.beta_2)
    return -step.rate * move


def _rmsprop(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    square = _blend(slots[0], g * g, c.beta_2)
    if c.variant:
        square = xp.clip(square - _blend(slots[2], g, c.beta_2) ** 2, 0, None)
    velocity = slots[1]
    velocity *= c.beta_1
    velocity += g / (xp.sqrt(square) + c.epsilon)
    return -step.rate * velocity


def _rprop(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    size, remembered, last_move = slots[0], slots[1], slots[2]
    agreement = xp.sign(g) * xp.sign(remembered)
    flipped = agreement < 0
    size[...] = xp.where(
        flipped,
        xp.clip(c.shrinkage * size, c.min_step, None),
        xp.where(agreement > 0, xp.clip(c.growth * size, None, c.max_step), size),
    )
    # The sizes start at the initial rate, so only the schedule's factor is left to apply.
    forward = -step.rate / c.slots[0] * size * xp.sign(g)
    last_move[...] = xp.where(flipped, xp.where(flipped & step.cost_rose, -last_move, 0.0), forward)
    remembered[...] = xp.where(flipped, 0.0, g)
    return last_move


def orthogonalize(xp: Namespace, x: Tensor, n_steps: int) -> Tensor:
    """The matrix with the same singular vectors, and its singular values brought near to 1.

    Each Newton-Schulz step applies one odd quintic to those values. It is steep at 0, for which
    it gives up converging: they end between about 0.7 and 1.2.
    """
    if x.shape[-2] < x.shape[-1]:  # xᵀx is then the smaller of the two squares.
        return orthogonalize(xp, x.swapaxes(-1, -2), n_steps).swapaxes(-1, -2)
    x = x / xp.clip(xp.sqrt((x * x).sum((-2, -1))), 1e-7, None)[..., None, None]
    for _ in range(n_steps):
        gram = x.swapaxes(-1, -2) @ x
        x = 3.4445 * x + x @ (2.0315 * (gram @ gram) - 4.7750 * gram)
    return x


def _muon(xp: Namespace, g: Tensor, slots: Tensor, c: RuleSettings, step: UpdateStep) -> Tensor:
    slots[1] = _blend(slots[0], g, c.momentum)
    direction = _blend(slots[1], g, c.momentum)  # Nesterov's look ahead
    # An orthogonal matrix has a root mean square of 1/√(its longer side).
    size = c.rms * max(g.shape[-2:]) ** 0.5
    return -step.rate * size * orthogonalize(xp, direction, c.n_steps)


Rule = Callable[[Namespace, Tensor, Tensor, RuleSettings, UpdateStep], Tensor]

#: These treat each weight alone, so they take any run of the flat vector.
RULES: dict[str, Rule] = {
    "sgd": _sgd,
    "adam": _adam,
    "adamw": _adamw,
    "padam": _padam,
    "adabelief": _adabelief,
    "adamax": _adamax,
    "adagrad": _adagrad,
    "adadelta": _adadelta,
    "rmsprop": _rmsprop,
    "rprop": _rprop,
    "muon": _adamw,
}
#: What takes their place for a block that is marked as a matrix. It is given that block, shaped.
MATRIX_RULES: dict[str, Rule] = {"muon": _muon}
