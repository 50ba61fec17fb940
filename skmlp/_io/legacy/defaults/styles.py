"""Ways of training a network that differ from the first candidate's, and make other mistakes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skmlp._params.declare import Params
from skmlp._params.profile import DataProfile
from skmlp.losses import QuantileMean
from skmlp.optimizers import GroupRates
from skmlp.preprocessing import Embedding
from skmlp.regularizers import InputScales, Penalty

ARITHMETIC = ("differences", "ratios", "products")
SEARCHED = (*ARITHMETIC, "repeats", "pairs", "triples")
RANKED = (*SEARCHED, "ranks")


def length(epochs: float, profile: DataProfile) -> float:
    """A share of one setting's epochs. Small tables are learned long before the last of them."""
    return min(epochs * max(1, profile.n_rows / 3000) ** 0.45, max(1, 2 * epochs))


def duration(share: float, n_epochs: int) -> dict[str, int]:
    """``max_iter`` and the patience for that share of so many epochs."""
    n_epochs = max(round(share * n_epochs), min(n_epochs, 8))
    return {"max_iter": n_epochs, "n_iter_no_change": max(3, n_epochs // 8)}


@dataclass(frozen=True, kw_only=True)
class Style:
    """A candidate for any table. Its numbers are those for the classes of a few thousand rows."""

    depth: int | None = None  # None keeps the first candidate's
    width: float = 1.0  # times the first candidate's
    rate: float  # likewise
    l1: float = 0.3  # likewise
    epochs: float = 0.4  # see `length`
    decay: float = 0.1
    dropout: float
    input_dropout: float
    weight_init: str = "data"
    muon: bool = False
    output_rate: float = 1.0
    scales_rate: float = 12.0
    embedding_rate: float = 0.5
    embedding_share: float = 0.5  # of the first candidate's outputs for each column
    waves: float = 0.0  # the scale of their frequencies; 0 keeps the first candidate's embeddings
    ramps: int = 0  # beside those waves
    quantiles: bool = True  # in place of the squared error
    generated: tuple[str, ...] = SEARCHED

    def changes(self, first: Params, profile: DataProfile, first_length: float) -> Params:
        """The style as changes to the first candidate's parameters, the defining one first."""
        changes = self._network(first, profile) | self._steps(first, profile, first_length)
        changes |= self._regularization(profile, self.depth or len(first["hidden_layer_sizes"]))
        squared = getattr(first.get("loss"), "name", None) == "squared_error"
        if self.quantiles and squared and profile.n_outputs <= 4:
            changes["loss"] = QuantileMean()
        if self.generated:
            changes["generated_features"] = [*self.generated]
        return changes

    def _has_muon(self, first: Params) -> bool:
        """Muon acts only between hidden layers."""
        return self.muon and (self.depth or len(first["hidden_layer_sizes"])) > 1

    def _network(self, first: Params, profile: DataProfile) -> Params:
        changes: Params = {"solver": "muon"} if self._has_muon(first) else {}
        changes["dropout"], sizes = self._noise(self.dropout, profile), first["hidden_layer_sizes"]
        if self.depth or self.width != 1:
            width = 32 * max(1, round(min(self.width * sizes[0], 512) / 32))
            changes["hidden_layer_sizes"] = (width,) * (self.depth or len(sizes))
        if self.depth == 1:
            changes |= {"activation": "relu", "learn_slopes": False}
        if isinstance(first["embedding"], list) and all(first["embedding"]):
            changes["embedding"] = self._embedding(first["embedding"], profile)
        return changes | {"linear_path": True}

    def _embedding(
        self, usual: list[Embedding], profile: DataProfile
    ) -> Embedding | list[Embedding]:
        n_outputs = math.ceil(self.embedding_share * usual[0].n_outputs)
        if not self.waves:
            return [replace(embedding, n_outputs=n_outputs) for embedding in usual]
        return Embedding(
            n_frequencies=min(8, max(2, 512 // max(1, len(profile.numeric)))),
            frequency_scale=self.waves,
            n_bins=min(self.ramps, usual[0].n_bins),
            n_outputs=n_outputs,
        )

    def _steps(self, first: Params, profile: DataProfile, first_length: float) -> Params:
        share = length(self.epochs, profile)
        limits = duration(share / first_length, first["max_iter"])
        # A generous max_iter must not make it look less often than the first candidate does.
        watched = min(limits["max_iter"], round(share * 64 * (first["validation_interval"] + 1)))
        halved = self._has_muon(first) and first["solver"]._name != "muon"
        return limits | {
            "weight_init": self.weight_init,
            "learning_rate_init": first["learning_rate_init"] * self.rate / (2 if halved else 1),
            "group_rates": GroupRates(
                output=self.output_rate,
                input_scales=self.scales_rate,
                embedding=self.embedding_rate,
            ),
            "beta_2": 0.99,
            "overshoot": first["overshoot"],
            "validation_interval": max(1, watched // 24),
        }

    def _regularization(self, profile: DataProfile, depth: int) -> Params:
        l1 = self.l1 / math.sqrt(profile.n_rows)
        return {
            "input_dropout": self._noise(self.input_dropout, profile),
            "input_scales": InputScales(l1=0.015 * l1, decay=0.05),
            "penalty": [Penalty(l1=0.001 * l1), *[None] * depth],
            "weight_decay": max(min(self.decay, 0.03), self._noise(self.decay, profile)),
        }

    @staticmethod
    def _noise(strength: float, profile: DataProfile) -> float:
        """Less where a fit can be precise: for numbers, and on many rows."""
        strength /= 3 if profile.task == "regression" else 1
        return round(strength * min(1, math.sqrt(30_000 / profile.n_rows)), 3)


def drawn(rng: np.random.Generator) -> Style:
    """A style from the ranges in which the listed ones did well."""

    def between(low: float, high: float) -> float:
        return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}")

    depth = [1, 2, None][rng.choice(3, p=[0.3, 0.4, 0.3])]
    heavy = rng.random() < 0.3
    return Style(
        depth=depth,
        width=between(2, 4) if depth == 1 else between(1.5, 3) if heavy else 1,
        rate=between(0.25, 1),
        l1=between(0.04, 0.5),
        epochs=between(0.5, 1) if heavy else between(0.25, 0.6),
        decay=between(0.02, 0.3),
        dropout=between(0.05, 0.4),
        input_dropout=0.0 if rng.random() < 0.2 else between(0.04, 0.2),
        weight_init="data" if rng.random() < 0.8 else "lecun",
        muon=rng.random() < 0.35,
        output_rate=between(0.5, 2),
        scales_rate=between(6, 18),
        embedding_rate=between(0.3, 1.2),
        embedding_share=1 if heavy else 0.5,
        waves=between(0.1, 2) if rng.random() < 0.4 else 0.0,
        ramps=int(rng.choice([0, 8, 24])),
        quantiles=rng.random() < 0.65,
        generated=[(), SEARCHED, RANKED, ARITHMETIC][rng.choice(4, p=[0.15, 0.4, 0.35, 0.1])],
    )
