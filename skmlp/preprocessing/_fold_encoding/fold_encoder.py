"""One table, read once, and encoded for the training rows of each fold."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skmlp._base.checks import check_choice, invalid, is_sequence
from skmlp._base.weights import shard_weights
from skmlp._network.inputs import Inputs, numbers_of
from skmlp.preprocessing._encode import blocks, read_rows, token_fields, with_numbers
from skmlp.preprocessing._encoders import Categories, Encoder
from skmlp.preprocessing._encoders.arithmetic import Arithmetic
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.crosses import Crosses
from skmlp.preprocessing._encoders.generated import CLIP, Generated
from skmlp.preprocessing._encoders.ids import Ids
from skmlp.preprocessing._encoders.ranks import Ranks
from skmlp.preprocessing._encoders.target_means import projected_targets
from skmlp.preprocessing._fold_encoding.duplicates import copy_groups
from skmlp.preprocessing._fold_encoding.feature_search import (
    ARITHMETIC,
    CROSSES,
    KINDS,
    FeatureSearch,
)
from skmlp.preprocessing._fold_encoding.target_encoding import (
    Split,
    cell_means,
    honest_means,
    standardized,
)
from skmlp.preprocessing._formulas import smooth_clip
from skmlp.preprocessing._targets import Targets, read_targets

_MOST_TARGETS = 4
_MANY_IDS, _ROWS_PER_ID, _HIDDEN_IDS = 50, 30, 0.25


def check_kinds(generated_features: Any) -> tuple[str, ...]:
    """Return the kinds that the parameter names."""
    kinds = [generated_features] if isinstance(generated_features, str) else generated_features
    if kinds is not None and not is_sequence(kinds):
        raise invalid("generated_features", kinds, f"None, or one or several of {KINDS}")
    others = "None, or a list of those"
    return tuple(
        check_choice("generated_features", kind, KINDS, others)
        for kind in (() if kinds is None else kinds)
    )


def _is_telling_id(levels: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> bool:
    """Tell whether a column has many small levels, which explain half of the targets' variance."""
    sizes = np.bincount(levels, weights)[1:]
    if np.count_nonzero(sizes) < _MANY_IDS or sizes @ sizes > _ROWS_PER_ID * sizes.sum():
        return False
    return cell_means(levels, targets, weights)[1] <= 1


class _Wide(NamedTuple):
    """A categorical column that has target means."""

    column: int
    block: slice  # its outputs, of which the means are the last
    unknown: np.ndarray  # those of an unknown level
    levels: np.ndarray
    targets: np.ndarray
    clip: float | None


class FoldEncoder:
    """Fits a preprocessor for each fold, and makes the inputs that its network trains on.

    Threads may share it: its caches only grow, and each entry depends on its key alone.

    Parameters
    ----------
    base : TabularPreprocessor
        Fitted on all rows.
    X, y, weights
        What it was fitted on.
    matrix : matrix of shape (n_rows, n_outputs)
        What its `fit_transform` returned.
    groups : ndarray of int, default=None
        Codes. New rows are then taken to come from new groups. Without them, a table that is
        full of copies gets a group for each original.
    time : ndarray, default=None
        Numbers. New rows are then taken to come later.
    again : bool, default=False
        Whether members are trained further. Their preprocessors, `base` among them, then stay as
        they are, and X may hold any rows, for which `matrix` is a plain transform.
    """

    def __init__(
        self,
        base: Any,
        X: Any,
        y: Any,
        weights: Any,
        matrix: Any,
        groups: Any,
        time: Any,
        again: bool = False,
    ) -> None:
        self.X, self.y, self._inputs = X, y, matrix
        self._matrix = matrix = numbers_of(matrix)
        weights = shard_weights(weights, matrix.shape[0])
        self.weights = weights / weights.max()
        self.weights /= self.weights[weights > 0].mean()
        self.groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.ticks = None if time is None else np.unique(time, return_inverse=True)[1]
        self._crosses: dict[tuple[int, ...], dict[str, Any] | None] = {}
        self._cells: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}
        self._searched: dict[bytes, dict[Any, Any]] = {}
        self.base, self._own_kinds = base, base.generated_features
        encoders = [e for e in base._encoders if not isinstance(e, Generated)]
        if len(encoders) < len(base._encoders):  # Those were chosen with every row's target.
            self.base = base._with(encoders, None)
            self._matrix = np.ascontiguousarray(matrix[:, : len(self.base._sources())])
        if groups is None and time is None and (copies := self._copies()) is not None:
            self.groups = np.unique(copies, return_inverse=True)[1]
        if self.groups is not None and self._categories and not again:
            self._forget_levels_of_one_group(*self._categories)
            self._forget_ids_of_one_group()

    @property
    def inputs(self) -> Any:
        """What `base` makes of all rows, with the target means that `fit_transform` gave."""
        same = self._matrix is numbers_of(self._inputs)
        return self._inputs if same else with_numbers(self._inputs, self._matrix)

    def fit(self, training_rows: np.ndarray, generated_features: Any = None, seed: int = 0) -> Any:
        """Return the preprocessor of a network that trains on these rows.

        Only their targets choose its generated columns. Its target means are those of all rows.
        """
        wanted = self._own_kinds if generated_features is None else generated_features
        kinds = check_kinds(wanted)
        if kinds and self.base._encoders[0].output == "sparse":
            raise ValueError("generated_features needs dense input, but X is sparse.")
        if not kinds or not len(self._targets[0]):
            return self.base
        search, weights = self._search, self._fold_weights(training_rows)
        if not weights[search.sample].any():
            return self.base
        targets, logistic, _ = self._targets
        # Candidates that ask for overlapping kinds share the work on a fold.
        known = self._searched.setdefault(weights[search.sample].tobytes(), {})
        if "model" not in known:
            known["model"] = search.additive(targets, weights, logistic)
        model, ranked = known["model"]
        operators, sizes = (tuple(k for k in part if k in kinds) for part in (ARITHMETIC, CROSSES))
        if operators not in known:
            known[operators] = search.arithmetic(operators, model, ranked)
        if sizes not in known:
            known[sizes] = search.crosses(sizes, model, ranked, len(targets))
        found = {
            Arithmetic: known[operators],
            Crosses: [cross for cross in map(self._cross, known[sizes]) if cross],
            Ranks: search.ranks(ranked) if "ranks" in kinds else [],
        }
        generated = [kind.of(features) for kind, features in found.items() if features]
        return self.base._with(self.base._encoders + generated, wanted) if generated else self.base

    def matrix(self, member: Any, training_rows: np.ndarray, seed: int = 0) -> Any:
        """Return the inputs of all rows for what `fit` returned.

        A training row's target means come from other training rows: of other groups if there are
        groups, and earlier ones if there is a time. Other rows get those of the training rows.
        """
        generated = [(e, b) for e, b in blocks(member._encoders) if isinstance(e, Generated)]
        if not (generated or self._wide):
            return self.inputs
        n_rows, n_base = self._matrix.shape
        out = np.zeros((n_rows, generated[-1][1].stop if generated else n_base), self._matrix.dtype)
        out[:, :n_base] = self._matrix
        split = Split.of(self._fold_weights(training_rows), self.groups, self.ticks, seed)
        inputs = self._inputs
        for k, (column, block, unknown, levels, targets, clip) in enumerate(self._wide):
            # Some of many classes' main directions vary more than others, and keep doing so.
            scale = np.sqrt(np.average(targets**2, axis=1, weights=self.weights))
            targets = standardized(targets, split.weights)
            means = honest_means(levels, targets, split) * scale
            out[:, block.stop - len(targets) : block.stop] = smooth_clip(means, clip)
            if self.groups is None and _is_telling_id(levels, targets, split.weights):
                # The network must also learn to answer for an id that it has not seen.
                hidden = np.random.default_rng([seed, k + 1]).random(levels.max() + 1) < _HIDDEN_IDS
                out[(rows := hidden[levels] & (split.weights > 0)), block] = unknown
                inputs = self._without_tokens(inputs, column, rows)
        for encoder, block in generated:
            if isinstance(encoder, Crosses):
                self._write_crosses(encoder, split, out[:, block])
            else:
                for start in range(0, n_rows, 4096):
                    span = slice(start, start + 4096)
                    encoder.transform(self._rows.take(span), out[span, block])
        return with_numbers(inputs, out)

    def _without_tokens(self, inputs: Any, column: int, rows: np.ndarray) -> Any:
        """Take one column's id from some rows, given as a mask."""
        fields = [pair for encoder in self.base._encoders for pair in encoder.fields()]
        if not any(own := [c == column and field.kind == "id" for c, field in fields]):
            return inputs
        tokens, is_own = inputs.tokens.copy(), np.repeat(own, [f.n_tokens for _, f in fields])
        tokens.data[is_own[tokens.indices] & rows.repeat(np.diff(tokens.indptr))] = 0
        tokens.eliminate_zeros()
        return replace(inputs, tokens=tokens)

    def _fold_weights(self, training_rows: np.ndarray) -> np.ndarray:
        weights = np.zeros(len(self.weights))
        weights[training_rows] = self.weights[training_rows]
        return weights

    @cached_property
    def _rows(self) -> Chunk:
        return read_rows(self.base._encoders, self.base._table(self.X))

    @cached_property
    def _search(self) -> FeatureSearch:
        return FeatureSearch(self.base._encoders, self._rows, self.weights)

    @cached_property
    def _targets(self) -> tuple[np.ndarray, bool, list[Any]]:
        """A few rows that stand for y, whether they are indicators, and which part of y each is."""
        matrix, classes = self._y
        if classes is not None:
            shares = self.weights @ matrix
            n_used = np.count_nonzero(shares)
            used = np.argsort(-shares, kind="stable")[: min(n_used - (n_used < 3), _MOST_TARGETS)]
            return self._target_rows(names := classes[used].tolist()), True, names
        logistic = bool(np.isin(matrix, (0, 1)).all())
        spread = matrix.std(axis=0) if logistic else matrix.max(axis=0) > matrix.min(axis=0)
        used = np.argsort(-1.0 * spread, kind="stable")[:_MOST_TARGETS]
        return self._target_rows(names := used[spread[used] > 0].tolist()), logistic, names

    @cached_property
    def _y(self) -> Targets:
        return read_targets(self.y, len(self.weights), self.base.target_type)

    def _target_rows(self, names: list[Any]) -> np.ndarray:
        matrix, classes = self._y
        if classes is not None:
            return (np.array(names, object)[:, None] == classes)[:, matrix.indices] * 1.0
        rows = np.ascontiguousarray(matrix.T[names])
        # A power of two keeps the squares in range, divides exactly, and leaves indicators alone.
        return np.ldexp(rows, 1 - np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])

    def _copies(self) -> np.ndarray | None:
        sources = self.base._sources()[: self._matrix.shape[1]].copy()
        encoder, block = self._categories or (None, slice(0))
        for category in encoder.categories if encoder else ():
            if wide := category["wide"]:  # Cross-fitting has given equal rows different means.
                sources[block.start + wide["first_output"] :][1 : wide["values"].shape[1]] = -1
        matrix, classes = self._y
        targets = self._targets[0] if classes is None else matrix.indices[None]
        return copy_groups(self._matrix, sources, getattr(self._inputs, "tokens", None), targets)

    # The base's categories

    @property
    def _categories(self) -> tuple[Categories, slice] | None:
        places = blocks(self.base._encoders)
        return next(((e, block) for e, block in places if isinstance(e, Categories)), None)

    @cached_property
    def _levels(self) -> np.ndarray:
        assert self._categories
        return read_rows([self._categories[0]], self.base._table(self.X)).levels

    @cached_property
    def _wide(self) -> list[_Wide]:
        if self._categories is None:
            return []
        encoder, block = self._categories
        found = []
        for k, category in enumerate(encoder.categories):
            if (wide := category["wide"]) and (means := wide["target_means"]):
                levels = self._levels[k] - category["first_level"]
                levels *= self._spans_groups(levels)[levels]
                own = block.start + np.flatnonzero(encoder.sources == category["column"])
                unknown = np.append(np.zeros(len(own)), wide["values"][0])[-len(own) :]
                targets = projected_targets(means, self.y, len(levels))
                span = slice(own[0], own[-1] + 1)
                found.append(
                    _Wide(category["column"], span, unknown, levels, targets, encoder.clip)
                )
        return found

    def _spans_groups(self, cells: np.ndarray, n_cells: int = 0) -> np.ndarray:
        """Tell which cells a new row can fall into: with groups, those that several share."""
        counted = np.flatnonzero(self.weights)
        n_cells = max(n_cells, cells.max() + 1)
        if self.groups is None:
            return np.bincount(cells[counted], minlength=n_cells) > 0
        cells, groups, one = cells[counted], self.groups[counted], np.zeros(n_cells, np.intp)
        one[cells] = groups
        return np.bincount(cells, groups != one[cells], n_cells) > 0

    def _forget_levels_of_one_group(self, encoder: Categories, block: slice) -> None:
        """Encode as unknown the levels that name a group, as those of new groups will be."""
        hot_value, categories, forgets = encoder.hot_value.copy(), [], False
        for levels, category in zip(self._levels, encoder.categories, strict=True):
            first, wide = category["first_level"], category["wide"]
            kept = self._spans_groups(levels - first, len(category["levels"]) + 1)
            forgets |= not kept[1:].all()
            hot_value[first : first + len(kept)] *= kept
            if wide:
                wide = {
                    **wide,
                    "values": np.where(kept[:, None], wide["values"], wide["values"][0]),
                }
            is_open = category.get("is_open") or bool(kept[levels - first].mean() < 0.5)
            categories.append(category | {"wide": wide, "is_open": is_open})
        if not forgets:
            return
        honest = replace(encoder, hot_value=hot_value, categories=categories)
        encoders: list[Encoder] = [honest if e is encoder else e for e in self.base._encoders]
        self.base, self._matrix = self.base._with(encoders, None), self._matrix.copy()
        self._matrix[:, block] = 0
        honest.write(self._levels, self._matrix[:, block])

    def _forget_ids_of_one_group(self) -> None:
        """Likewise for tokens, of which those of ids come first."""
        ids = next((e for e in self.base._encoders if isinstance(e, Ids)), None)
        if ids is None:
            return
        tokens, start = self._inputs.tokens, 0
        kept = np.ones(tokens.shape[1], bool)
        for size in ids.sizes:
            levels = (tokens[:, start : start + size].sign() @ np.arange(1, size + 1)).astype(
                np.intp
            )
            kept[start : (start := start + size)] = self._spans_groups(levels, size + 1)[1:]
        encoders = [ids.only(kept[:start]) if e is ids else e for e in self.base._encoders]
        self.base, fields = self.base._with(encoders, None), token_fields(encoders)
        self._inputs = Inputs(self._matrix, tokens[:, kept], fields) if fields else self._matrix

    # Crosses

    def _cross(self, columns: tuple[int, ...]) -> dict[str, Any] | None:
        if columns not in self._crosses:
            self._crosses[columns] = self._fit_cross(columns)
        return self._crosses[columns]

    def _fit_cross(self, columns: tuple[int, ...]) -> dict[str, Any] | None:
        """Return a feature of `Crosses` with the statistics of all rows."""
        keys, cells = np.unique(self._search.keys(columns), return_inverse=True)
        kept = self._spans_groups(cells)
        if not kept.any():
            return None
        keys, cells = keys[kept], (np.cumsum(kept) * kept)[cells]
        self._cells[columns] = cells.astype(np.int32), (others := self._others(cells))
        unit = max(float(np.sqrt(np.average(others**2, weights=self.weights))), 1)
        (targets, _, used), weights = self._targets, self.weights * (cells > 0)
        means = cell_means(cells, standardized(targets, self.weights), weights)[0]
        sizes = np.log1p(np.bincount(cells, weights))
        name = " & ".join(["{}"] * len(columns))
        return {
            "parents": list(columns),
            "names": [f"{name}_frequency", *(f"{name}_target{k}" for k in range(len(used)))],
            "parts": [self._search.parts[column] for column in columns],
            "keys": keys,
            "values": np.column_stack([sizes / unit, smooth_clip(means, CLIP)])[1:].astype("f4"),
            "unit": unit,
            "targets": used,
        }

    def _others(self, cells: np.ndarray) -> np.ndarray:
        """Return the log size of each row's cell. Like a new row, it is not among those counted."""
        weights = own = self.weights * (cells > 0)
        if self.groups is not None:
            both = np.unique(cells * len(cells) + self.groups, return_inverse=True)[1]
            own = np.bincount(both, weights)[both]
        return np.log1p(np.maximum(np.bincount(cells, weights)[cells] - own, 0)).astype(np.float32)

    def _write_crosses(self, encoder: Crosses, split: Split, out: np.ndarray) -> None:
        targets = standardized(self._target_rows(encoder.features[0]["targets"]), split.weights)
        parts = np.split(out, len(encoder.features), axis=1)
        for feature, part in zip(encoder.features, parts, strict=True):
            columns = tuple(feature["parents"])
            if columns not in self._cells:  # An earlier fit made the feature.
                cells = Crosses.of([feature]).cells(self._rows)[0]
                self._cells[columns] = cells, self._others(cells)
            cells, others = self._cells[columns]
            part[:, 0] = others / feature["unit"]
            part[:, 1:] = smooth_clip(honest_means(cells, targets, split), CLIP)
