"""Candidate configurations that suit any table, since they are relative to the first candidate."""

import math
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from skmlp._params.declare import Params
from skmlp._params.profile import DataProfile
from skmlp.losses import QuantileMean
from skmlp.optimizers import GroupRates
from skmlp.preprocessing import Embedding
from skmlp.regularizers import InputScales, Penalty

#: The kinds of generated features that a letter stands for.
GENERATED = {
    "a": ("differences", "ratios", "products"),
    "x": ("repeats", "pairs", "triples"),
    "r": ("ranks",),
    "c": ("components",),
}
PORTFOLIO = Path(__file__).with_name("portfolio.txt")
#: The sizes of table, each with the rows at which the next begins.
SIZES = {"tiny": 50, "small": 500, "medium": 1500, "large": math.inf}
_LBFGS_ITERATIONS = 60


def length(epochs: float, profile: DataProfile) -> float:
    """A share of the epochs of one setting alone, which has least to spare at the extremes."""
    many, few = max(1, profile.n_rows / 3000) ** 0.45, max(1, 200 / profile.n_rows) ** 0.7
    return min(epochs * many, max(1, 2 * epochs)) * few


def duration(share: float, n_epochs: int) -> Params:
    """``max_iter`` and the patience for that share of so many epochs."""
    n_epochs = max(round(share * n_epochs), min(n_epochs, 8))
    return {"max_iter": n_epochs, "n_iter_no_change": max(3, n_epochs // 8)}


@dataclass(frozen=True, kw_only=True)
class Style:
    """A row of the portfolio. Its numbers are those for the classes of a few thousand rows."""

    solver: str = "adamw"  # "adamw" stands for the first candidate's
    depth: int = 3  # 3 stands for the first candidate's
    width: float = 1.0  # times the first candidate's
    activation: str = "silu"  # with learned slopes; any other has none
    init: str = "data"
    epochs: float = 0.4  # see `length`; for L-BFGS, times its usual iterations
    rate: float = 1.0  # times the first candidate's
    embedding_rate: float = 0.5
    l1: float = 0.3  # times the first candidate's
    l2: float = 0.0  # for L-BFGS: the ratio of noise to signal that it expects
    clipped: bool = False  # for a linear model: whether outliers are clipped, as for the networks
    decay: float = 0.1
    dropout: float = 0.0
    input_dropout: float = 0.0
    embedding: float = 0.5  # times the first candidate's outputs for each column
    waves: float = 0.0  # the scale of their frequencies; 0 keeps the first candidate's embeddings
    ramps: int = 0  # the bins beside those waves
    quantiles: bool = False  # in place of the squared error
    generated: str = ""  # letters of `GENERATED`

    def changes(self, first: Params, profile: DataProfile, first_length: float) -> Params:
        """The style as changes to the first candidate's parameters, the defining one first."""
        if self.solver == "lbfgs":
            changes = self._ridge(first, profile)
        else:
            changes = self._network(first, profile) | self._steps(first, profile, first_length)
            changes |= self._regularization(profile, self._depth(first))
        squared = getattr(first.get("loss"), "name", None) == "squared_error"
        if self.quantiles and squared and profile.n_outputs <= 4:
            changes["loss"] = QuantileMean()
        if self.generated:
            changes["generated_features"] = [k for key in self.generated for k in GENERATED[key]]
        return changes | {"refit": first["refit"]}

    def _depth(self, first: Params) -> int:
        return len(first["hidden_layer_sizes"]) if self.depth == 3 else self.depth

    def _layers(self, first: Params) -> tuple[int, ...]:
        sizes = first["hidden_layer_sizes"]
        if (self.depth, self.width) == (3, 1):
            return sizes
        width = 16 * max(1, round(min(self.width * sizes[0], 512) / 16))
        return (width,) * self._depth(first)

    def _ridge(self, first: Params, profile: DataProfile) -> Params:
        """A linear model, or a small smooth network, that only its L2 penalty holds back."""
        # As if all inputs shared a fixed amount of signal. Rows of words have about length 1.
        strength = self.l2 * (1 if profile.is_text else profile.n_inputs)
        n_iterations = round(self.epochs * _LBFGS_ITERATIONS)
        # Words get a single penalty, and early stopping stands in for the rest of the path.
        interval = 1 if profile.is_text else n_iterations
        changes = {
            "hidden_layer_sizes": self._layers(first),
            "solver": "lbfgs",
            "dtype": first["dtype"].name,
            "alpha": 0.0,
            "penalty": Penalty(l2=float(f"{strength / profile.n_rows:.3g}")),
            "max_iter": n_iterations,
            "n_iter_no_change": max(interval, 6),
            "validation_interval": interval,
            "tol": 1e-6,
        }
        if self.clipped:
            changes |= {k: first[k] for k in ("preprocessor", "target_transformer") if k in first}
        return changes

    def _has_muon(self, first: Params) -> bool:
        """Muon acts only between hidden layers."""
        return self.solver == "muon" and self._depth(first) > 1

    def _network(self, first: Params, profile: DataProfile) -> Params:
        changes: Params = {"solver": "muon"} if self._has_muon(first) else {}
        changes["dropout"] = self._noise(self.dropout, profile)
        changes["hidden_layer_sizes"] = self._layers(first)
        if self.activation != "silu":
            changes |= {"activation": self.activation, "learn_slopes": False}
        if isinstance(first["embedding"], list) and all(first["embedding"]):
            changes["embedding"] = self._embedding(first["embedding"], profile)
        return changes | {"linear_path": True}

    def _embedding(
        self, usual: list[Embedding], profile: DataProfile
    ) -> Embedding | list[Embedding] | None:
        if not (n_outputs := math.ceil(self.embedding * usual[0].n_outputs)):
            return None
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
        is_unwatched = first["validation_interval"] >= first["max_iter"] > 1
        halved = self._has_muon(first) and first["solver"]._name != "muon"
        plain = self.init != "data"  # Such weights are small, and large steps would undo them.
        if self._has_muon(first) or "beta_2" in first["solver"]._reads:
            limits["beta_2"] = 0.99
        return limits | {
            "weight_init": self.init,
            "learning_rate_init": first["learning_rate_init"] * self.rate / (2 if halved else 1),
            "group_rates": GroupRates(
                output=0.25 if plain else 1.0,
                input_scales=(6.0 if plain else 12.0) if self.l1 else 1.0,
                embedding=self.embedding_rate,
            ),
            "overshoot": first["overshoot"],
            "validation_interval": limits["max_iter"] if is_unwatched else max(1, watched // 24),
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


def size_of(n_rows: int) -> str:
    """The portfolio's column that gives the order for a table of so many rows."""
    return next(size for size, limit in SIZES.items() if n_rows < limit)


@cache
def portfolio(size: str) -> list[Style]:
    """All styles, in the order in which they earn their work on tables of one size."""
    rows = read_rows(PORTFOLIO.read_text(encoding="utf-8"))
    return [style_of(row) for row in sorted(rows, key=lambda row: float(row.get(size, "inf")))]


def read_rows(table: str) -> list[dict[str, str]]:
    """The cells of a table of styles by column, without those that are a dash."""
    names, *rows = (line.split() for line in table.splitlines() if not line.startswith("#"))
    return [{k: cell for k, cell in zip(names, row, strict=True) if cell != "-"} for row in rows]


def style_of(row: dict[str, str]) -> Style:
    """Fields that the row lacks keep their defaults."""
    return Style(**{name: _read(name, cell) for name, cell in row.items() if name not in SIZES})


def _read(name: str, cell: str) -> Any:
    kind = type(getattr(Style, name))
    return cell == "yes" if kind is bool else kind(cell)


def drawn(rng: np.random.Generator) -> Style:
    """A new network, each of whose fields comes from one of two in the portfolio, give or take."""
    networks = [style for style in portfolio("small") if style.solver != "lbfgs"]
    parents = [networks[place] for place in rng.choice(len(networks), 2, replace=False)]
    values = {field.name: getattr(parents[rng.integers(2)], field.name) for field in fields(Style)}
    for name in ("epochs", "rate", "embedding_rate", "l1", "decay", "waves"):
        values[name] = float(f"{values[name] * 2 ** rng.uniform(-1, 1):.2g}")
    return Style(**values)
