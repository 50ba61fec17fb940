"""Synthetic tables of the kinds on which networks tend to lose to trees or to a linear model."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

Generated = tuple[pd.DataFrame, np.ndarray]


def _frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("x")


def _standardise(signal: np.ndarray) -> np.ndarray:
    return (signal - signal.mean()) / signal.std()


def _labels(rng: np.random.Generator, log_odds: np.ndarray) -> np.ndarray:
    return np.where(rng.random(len(log_odds)) < expit(log_odds), "yes", "no")


def irrelevant(rng: np.random.Generator) -> Generated:
    """Friedman's first function of five columns, among 55 that say nothing."""
    X = rng.random((3000, 60))
    y = (
        10 * np.sin(np.pi * X[:, 0] * X[:, 1])
        + 20 * (X[:, 2] - 0.5) ** 2
        + 10 * X[:, 3]
        + 5 * X[:, 4]
    )
    return _frame(X), y + rng.normal(0, 2.5, len(X))


def rules(rng: np.random.Generator) -> Generated:
    """Noisy labels from threshold rules on 8 of 30 skewed columns."""
    latent = rng.normal(size=(5000, 30))
    signal = np.zeros(len(latent))
    for _ in range(12):
        columns = rng.choice(8, rng.integers(1, 4), replace=False)
        above = latent[:, columns] > rng.normal(0, 0.7, len(columns))
        sides = rng.random(len(columns)) < 0.5
        signal += rng.normal() * (above == sides).all(axis=1)
    X = np.exp(latent * rng.uniform(0.2, 1.5, latent.shape[1]))
    return _frame(X), _labels(rng, 2.2 * _standardise(signal) - 1)


def zero_heavy(rng: np.random.Generator) -> Generated:
    """Amounts that are mostly zero and else heavy-tailed; being non-zero matters."""
    shape = (4000, 30)
    present = rng.random(shape) < rng.uniform(0.03, 0.4, shape[1])
    X = present * rng.lognormal(0, 2, shape)
    signal = present[:, :8] @ rng.normal(size=8)
    signal += np.log1p(X[:, 4:12]) @ rng.normal(0, 0.5, 8)
    signal += 2 * (present[:, 0] & present[:, 1])
    return _frame(X), _standardise(signal) + 0.6 * rng.standard_t(5, len(X))


def spiky(rng: np.random.Generator) -> Generated:
    """Amounts of which a few exact values mean something else, and integer codes."""
    X = rng.lognormal(6, 1, (6000, 14)).round()
    signal = np.log1p(X[:, :4]) @ rng.normal(0, 0.5, 4)
    for column in range(5):
        for value in rng.choice(X[:, column], 3):
            rows = rng.random(len(X)) < 0.07
            X[rows, column] = value
            signal[rows] += rng.normal(0, 1.2)
    X[:, -2:] = rng.integers(20, size=(len(X), 2))
    signal += rng.normal(0, 0.7, 20)[X[:, -1].astype(int)]
    return _frame(X), _labels(rng, 1.8 * _standardise(signal))


def high_cardinality(rng: np.random.Generator) -> Generated:
    """Long-tailed categories of 8 to 1,500 levels, two of which say nothing."""
    X = _frame(rng.normal(size=(6000, 6)))
    signal = np.sin(2 * X["x0"].to_numpy()) + 0.5 * X["x1"].to_numpy()
    for n_levels, spread in [(8, 0.5), (60, 0.5), (400, 0.8), (1500, 0), (40, 0)]:
        shares = 1 / np.arange(3, n_levels + 3)
        codes = rng.choice(n_levels, len(X), p=shares / shares.sum())
        X[f"of_{n_levels}"] = [f"level_{code}" for code in codes]
        signal += rng.normal(0, spread, n_levels)[codes] * (1 + 0.5 * (X["x2"] > 0))
    return X, np.asarray(signal) + rng.normal(0, 0.8, len(X))


def fingerprints(rng: np.random.Generator) -> Generated:
    """800 rare flags that come in families. Many matter a little, and a few pairs a lot."""
    families = rng.beta(0.15, 2.0, (120, 800))
    member_of = rng.integers(len(families), size=(6000, 2))
    X = rng.random((6000, 800)) < families[member_of].mean(axis=1)
    signal = _standardise(X @ (rng.laplace(size=800) * (rng.random(800) < 0.2)))
    signal += rng.normal(0, 0.7, len(families))[member_of[:, 0]]
    for first, second in rng.choice(np.argsort(-X.mean(axis=0))[:60], (15, 2)):
        signal += rng.normal(0, 2) * (X[:, first] & X[:, second])
    return _frame(X.astype(int)), _labels(rng, 1.8 * _standardise(signal) - 1)


def sensors(rng: np.random.Generator) -> Generated:
    """150 skewed readings of 12 hidden causes, with missing values and a rare class."""
    causes = rng.normal(size=(10_000, 12))
    loadings = rng.normal(size=(12, 150)) * (rng.random((12, 150)) < 0.2)
    latent = causes @ loadings + rng.normal(0, 1, (len(causes), 150))
    X = np.exp(latent / latent.std(axis=0) * rng.uniform(0.1, 2, 150))
    X[rng.random(X.shape) < rng.beta(0.3, 3, 150)] = np.nan
    signal = causes[:, 0] + np.maximum(causes[:, 1], causes[:, 2]) + 0.5 * causes[:, 3] ** 2
    signal += (latent[:, :3] > 1).sum(axis=1)
    return _frame(X), _labels(rng, 2 * _standardise(signal) - 3.5)


def spectra(rng: np.random.Generator) -> Generated:
    """120 channels of overlapping peaks, under a baseline that is far larger than they are."""
    channels, amounts = np.linspace(0, 1, 120), rng.lognormal(0, 0.4, (1500, 9))
    peaks = np.exp(-(((channels - rng.random((9, 1))) / rng.uniform(0.05, 0.2, (9, 1))) ** 2))
    baseline = rng.normal(2, 0.6, (1500, 1)) + rng.normal(0, 0.3, (1500, 1)) * channels
    X = (baseline + 0.04 * amounts @ peaks) * rng.normal(1, 0.05, (1500, 1))
    return _frame(X + rng.normal(0, 3e-4, X.shape)), amounts[:, 0] + rng.normal(0, 0.03, 1500)


def expression(rng: np.random.Generator) -> Generated:
    """Five classes that 600 correlated columns tell apart nearly without error."""
    classes = rng.choice(5, 1000, p=[0.35, 0.25, 0.2, 0.12, 0.08])
    means = rng.normal(0, 0.9, (5, 600)) * (rng.random((5, 600)) < 0.25)
    X = means[classes] + rng.normal(size=(1000, 15)) @ rng.normal(0, 0.35, (15, 600))
    return _frame(X + rng.standard_t(6, X.shape)), classes


def needles(rng: np.random.Generator) -> Generated:
    """A linear target of 6 among 300 columns."""
    X = rng.normal(size=(1500, 300)) + 0.5 * rng.normal(size=(1500, 1))
    return _frame(X), X[:, :6] @ rng.uniform(0.5, 1.5, 6) + rng.normal(0, 1.2, 1500)


def faint(rng: np.random.Generator) -> Generated:
    """Noisy labels, of which each of 250 columns says a little."""
    X = rng.normal(size=(1500, 20)) @ rng.normal(0, 0.25, (20, 250)) + rng.normal(size=(1500, 250))
    return _frame(X), _labels(rng, 2 * _standardise(X @ rng.normal(size=250)))


def smooth(rng: np.random.Generator) -> Generated:
    """A smooth function of four columns, with little noise."""
    X = rng.uniform(-1, 1, (1500, 4))
    y = np.sin(3 * X[:, 0] + X[:, 1]) + np.exp(X[:, 2]) * X[:, 3]
    return _frame(X), y + rng.normal(0, 0.05, 1500)


GENERATORS: dict[str, tuple[str, Callable[[np.random.Generator], Generated]]] = {
    "irrelevant": ("regression", irrelevant),
    "rules": ("binary", rules),
    "zero_heavy": ("regression", zero_heavy),
    "spiky": ("binary", spiky),
    "high_cardinality": ("regression", high_cardinality),
    "fingerprints": ("binary", fingerprints),
    "sensors": ("binary", sensors),
    "spectra": ("regression", spectra),
    "expression": ("multiclass", expression),
    "needles": ("regression", needles),
    "faint": ("binary", faint),
    "smooth": ("regression", smooth),
}
