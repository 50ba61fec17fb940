"""Choose generated features by what they add to an additive model of one fold's training rows.

Whatever depends on X alone, such as the candidates' bins, is computed once for all folds.
"""

import copy
import math
from collections.abc import Collection
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from skmlp._base.checks import check_choice, invalid, is_sequence
from skmlp.preprocessing._encoders import Categories, Encoder, Numbers
from skmlp.preprocessing._encoders.arithmetic import combine, fit_arithmetic
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.components import fit_components
from skmlp.preprocessing._encoders.crosses import as_level, read_codes
from skmlp.preprocessing._encoders.generated import Feature
from skmlp.preprocessing._encoders.ranks import fit_rank
from skmlp.preprocessing._fold_encoding.residuals import Residuals, binned
from skmlp.preprocessing._fold_encoding.table import MainTargets
from skmlp.preprocessing._fold_encoding.target_encoding import standardized
from skmlp.preprocessing._formulas import smooth_clip
from skmlp.preprocessing._input.cells import ANY_DATE

ARITHMETIC = {"differences": "-", "ratios": "/", "products": "*"}
CROSSES = {"repeats": 1, "pairs": 2, "triples": 3}
KINDS = (*ARITHMETIC, *CROSSES, "ranks", "components")

_MOST_ROWS, _MOST_CELLS = 24_000, 2**22
_MOST_MODELLED = 64
_WIDE = 64
# Of each operator, at most this many candidates and this many bins.
_MOST_PAIRS, _MOST_BINS = 2048, 2**24
_MOST_PAIRED = 512
_STRONGEST = 12
_MOST_RANKS = 24
_MOST_ARITHMETIC, _ARITHMETIC_SCORE, _ARITHMETIC_RATE = 16, 2.5, 0.7
_MOST_CROSSES, _CROSS_SCORE, _CROSS_RATE = 24, 2.0, 0.3
_EXTENDED = 4
# A number counts as a category if its values have this many rows on average.
_REPEATS = 4
_MOST_KEYS = 2**48


def check_kinds(generated_features: Any) -> tuple[str, ...]:
    """Return the kinds that the parameter names."""
    kinds = [generated_features] if isinstance(generated_features, str) else generated_features
    if kinds is None:
        return ()
    if not is_sequence(kinds):
        raise invalid("generated_features", kinds, f"None, or one or several of {KINDS}")
    others = "None, or a list of those"
    return tuple(check_choice("generated_features", kind, KINDS, others) for kind in kinds)


class ChosenFeatures(NamedTuple):
    """What the search finds on one fold."""

    arithmetic: list[Feature]
    crosses: list[tuple[int, ...]]  # the columns of each
    ranks: list[Feature]


class FeatureSearch:
    """The candidates of one table. `rows` holds all of it, as the base encoders read it.

    A number is a level of crosses only if ``fewest_rows`` have it.
    """

    def __init__(
        self, encoders: list[Encoder], rows: Chunk, weights: np.ndarray, fewest_rows: int
    ) -> None:
        self.rows, self.fewest_rows = rows, fewest_rows
        numbers = next((e for e in encoders if isinstance(e, Numbers)), None)
        categories = next((e.categories for e in encoders if isinstance(e, Categories)), [])
        #: For each varying column, its place in `Chunk.numbers`.
        self.at: dict[int, int] = {}
        self.dates: set[int] = set()
        if numbers is not None:
            self.at = {int(numbers.columns[at]): at for at in numbers.scaled.tolist()}
            self.dates = set(numbers.columns[numbers.kinds & ANY_DATE > 0].tolist())
        self.parts: dict[int, Any] = {
            c["column"]: {"at": at, "first": c["first_level"], "size": len(c["levels"]) + 1}
            for at, c in enumerate(categories)
            if len(c["levels"]) > 1
        }
        # Integer codes are encoded both ways. Here they are numbers that repeat.
        self.categorical = [column for column in self.parts if column not in self.at]
        size = np.clip(_MOST_CELLS // max(len(self.at), 1), 2000, _MOST_ROWS)
        self.sample = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:size]
        self.weights = weights[self.sample]
        self.numbers = rows.numbers[self.sample] if self.at else np.empty((len(self.sample), 0))
        self._by_column = np.ascontiguousarray(self.numbers.T)
        self._known: dict[Any, Any] = {}
        self._by_fold: dict[bytes, dict[Any, Any]] = {}

    @cached_property
    def _bins(self) -> np.ndarray:
        return np.ascontiguousarray(binned(self._by_column[list(self.at.values())]).T)

    def choose(
        self, kinds: Collection[str], targets: MainTargets, weights: np.ndarray
    ) -> ChosenFeatures:
        """Search one fold, whose held-out rows weigh nothing."""
        if not weights[self.sample].any():
            return ChosenFeatures([], [], [])
        # Candidates that ask for overlapping kinds share the work on a fold.
        known = self._by_fold.setdefault(weights[self.sample].tobytes(), {})
        if "model" not in known:
            known["model"] = self.additive(targets.values, weights, targets.are_indicators)
        model, ranked = known["model"]
        operators = tuple(kind for kind in ARITHMETIC if kind in kinds)
        sizes = tuple(kind for kind in CROSSES if kind in kinds)
        if operators not in known:
            known[operators] = self.arithmetic(operators, model, ranked)
        if sizes not in known:
            known[sizes] = self.crosses(sizes, model, ranked, len(targets.names))
        ranks = self.ranks(ranked) if "ranks" in kinds else []
        return ChosenFeatures(known[operators], known[sizes], ranks)

    def additive(
        self, targets: np.ndarray, weights: np.ndarray, logistic: bool
    ) -> tuple[Residuals, list[int]]:
        """Fit the columns one by one. Also return them, the most predictive first."""
        targets, weights = targets[:, self.sample], weights[self.sample]
        if not logistic:  # A few outliers in y must not choose the features.
            targets = smooth_clip(standardized(targets * (weights > 0), weights), 4.0)
        model = Residuals(targets, weights, logistic)
        bins = dict(zip(self.at, self._bins.T, strict=True))
        bins |= {column: self._cells((column,)) for column in self.categorical}
        gains = [*model.gains(self._bins), *(model.gain(bins[c])[0] for c in self.categorical)]
        ranked = np.array(list(bins), int)[np.argsort(np.negative(gains), kind="stable")].tolist()
        # The network sees a wide column through little but its target encoding, so crosses that
        # include it get the credit for its own effect too.
        narrow = [c for c in ranked[:_MOST_MODELLED] if c in self.at or bins[c].max() <= _WIDE]
        # What the model leaves of a column's own effect would be credited to all its pairs.
        for rate, n_columns in (0.5, None), (0.8, None), (1, _STRONGEST), (1, _STRONGEST):
            for column in narrow[:n_columns]:
                model.absorb(bins[column], rate, ordered=column in self.at)
        return model, ranked

    def ranks(self, ranked: list[int]) -> list[Feature]:
        """Return the features of `Ranks` for the most predictive columns."""
        columns = [column for column in ranked if column in self._quantities][:_MOST_RANKS]
        for c in columns:
            if ("rank", c) not in self._known:
                self._known["rank", c] = fit_rank(self.at[c], c, self.numbers, self.weights)
        return [self._known["rank", column] for column in columns]

    @cached_property
    def components(self) -> list[Feature]:
        """The features of `Components`. They do not depend on the targets, so folds share them."""
        positions = {column: self.at[column] for column in self._quantities}
        return fit_components(positions, self.numbers, self.weights)

    # Arithmetic

    def arithmetic(
        self, kinds: Collection[str], model: Residuals, ranked: list[int]
    ) -> list[Feature]:
        """Return the chosen features of `Arithmetic`."""
        operators = [ARITHMETIC[kind] for kind in ARITHMETIC if kind in kinds]
        if not operators or not self._pairs:
            return []
        strongest = [c for c in ranked if c in self._quantities][:_STRONGEST]
        others = sorted(set(combinations(sorted(strongest), 2)) - set(self._pairs))
        candidates: list[tuple[str, int, int]] = []
        bins = []
        for operator in operators:
            if operator not in self._known:
                self._known[operator] = self._bin(self._candidates(operator, self._pairs))
            own = self._candidates(operator, others)
            candidates += self._known[operator][0] + own
            bins += [self._known[operator][1], self._bin(own)[1]]
        gains = np.hstack([model.gains(part) for part in bins])
        starts = np.cumsum([0, *(part.shape[1] for part in bins)])

        def bins_of(k: int) -> np.ndarray:
            part = starts.searchsorted(k, "right") - 1
            return bins[part][:, k - starts[part]]

        chosen = copy.deepcopy(model).choose(
            gains, bins_of, _MOST_ARITHMETIC, _ARITHMETIC_SCORE, _ARITHMETIC_RATE
        )
        keys = [candidates[k] for k in chosen]
        for operator, a, b in (key for key in keys if key not in self._known):
            at, sample = [self.at[a], self.at[b]], (self.numbers, self.weights)
            self._known[operator, a, b] = fit_arithmetic(operator, at, [a, b], *sample)
        return [self._known[key] for key in keys if self._known[key]]

    @cached_property
    def _quantities(self) -> dict[int, float]:
        """The numeric columns that are no dates or flags, and how badly each would divide."""
        x = self._by_column
        inside = (x > np.fmin.reduce(x, 1)[:, None]) & (x < np.fmax.reduce(x, 1)[:, None])
        varied, flaws = inside.any(axis=1), np.minimum((x <= 0).sum(axis=1), (x >= 0).sum(axis=1))
        return {c: flaws[at] for c, at in self.at.items() if varied[at] and c not in self.dates}

    def _candidates(
        self, operator: str, pairs: list[tuple[int, int]]
    ) -> list[tuple[str, int, int]]:
        flaws = self._quantities
        return [
            (operator, b, a) if operator == "/" and flaws[b] > flaws[a] else (operator, a, b)
            for a, b in pairs
        ]

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """All pairs or else the most alike, whose small differences a network finds last."""
        columns = list(self._quantities)[:_MOST_PAIRED]
        first, second = np.triu_indices(len(columns), 1)
        most = min(_MOST_PAIRS, _MOST_BINS // len(self.sample))
        if len(first) > most:
            x = self._by_column[[self.at[column] for column in columns], :1024]
            # Sums of signs are whole numbers, and so the same on any number of threads.
            signs = np.nan_to_num(np.sign(x[:, 1:] / 2 - x[:, :-1] / 2))
            products = signs @ signs.T
            norms = np.sqrt(products.diagonal() + 1)
            alike = np.abs(products[first, second]) / norms[first] / norms[second]
            kept = np.argsort(-alike, kind="stable")[:most]
            first, second = first[kept], second[kept]
        return [(columns[a], columns[b]) for a, b in zip(first, second, strict=True)]

    def _bin(self, candidates: list[tuple[str, int, int]]) -> tuple[list[Any], np.ndarray]:
        """Return candidates of one operator, and a column of bins for each."""
        at = np.array([[self.at[a], self.at[b]] for _, a, b in candidates], np.intp)
        bins = np.empty((len(self.sample), len(at)), np.uint8)
        step = max(2**17 // len(self.sample), 1)
        for start in range(0, len(at), step):
            values = combine(candidates[0][0], *self._by_column[at[start : start + step].T])
            with np.errstate(over="ignore"):
                bins[:, start : start + step] = binned(values.astype(np.float32)).T
        return candidates, bins

    # Crosses

    def crosses(
        self, kinds: Collection[str], model: Residuals, ranked: list[int], n_means: int
    ) -> list[tuple[int, ...]]:
        """Return the columns of each chosen cross."""
        sizes = {CROSSES[kind] for kind in kinds if kind in CROSSES}
        if not sizes:
            return []
        coded = [c for c in ranked[:_MOST_MODELLED] if c not in self.dates and self._part(c)]
        gains: dict[tuple[int, ...], float] = {}

        def score(crosses: Any) -> None:
            for cross in (tuple(sorted(columns)) for columns in crosses):
                n_keys = math.prod(self.parts[column]["size"] for column in cross)
                if cross not in gains and n_keys <= _MOST_KEYS:
                    gains[cross] = model.gain(self._cells(cross))[0]

        if 1 in sizes:
            score((c,) for c in coded if c in self.at and self.parts[c]["size"] > 9)
        if sizes - {1}:
            score(combinations(coded[:_STRONGEST], 2))
        if 3 in sizes:
            pairs = sorted((c for c in gains if len(c) == 2), key=lambda c: -gains[c])[:_EXTENDED]
            score((*pair, c) for pair in pairs for c in coded[:_STRONGEST] if c not in pair)
        crosses = [cross for cross in gains if len(cross) in sizes]
        chosen = copy.deepcopy(model).choose(
            np.array([gains[cross] for cross in crosses]),
            lambda k: self._cells(crosses[k]),
            2 * _MOST_CROSSES // (1 + n_means),
            _CROSS_SCORE,
            _CROSS_RATE,
        )
        return [crosses[k] for k in chosen]

    def _part(self, column: int) -> dict[str, Any] | None:
        """Describe a column as a part of crosses, unless it is a number that seldom repeats."""
        if column not in self.parts:
            at, part = self.at[column], None
            if _REPEATS * len(np.unique(self._by_column[at])) <= len(self.sample):
                numbers, sizes = np.unique(as_level(self.rows.numbers[:, at]), return_counts=True)
                numbers = numbers[sizes >= self.fewest_rows]
                part = {"at": at, "numbers": numbers, "size": len(numbers) + 1}
            self.parts[column] = part
        return self.parts[column]

    def keys(self, cross: tuple[int, ...], rows: Any = slice(None)) -> np.ndarray:
        """Return the keys of a cross in some rows, as `Crosses` computes them."""
        keys: Any = np.int64(0)
        for column in cross:
            if column not in self._known:
                self._known[column] = read_codes(self.parts[column], self.rows).astype(np.int32)
            keys = keys * self.parts[column]["size"] + self._known[column][rows].astype(np.int64)
        return keys

    def _cells(self, cross: tuple[int, ...]) -> np.ndarray:
        if cross not in self._known:
            keys = self.keys(cross, self.sample)
            if keys.max() >= len(keys):
                keys = np.unique(keys, return_inverse=True)[1]
            self._known[cross] = keys.astype(np.uint16)
        return self._known[cross]
