"""The frequency and the target encoding of crosses: cells that several columns name together."""

from dataclasses import dataclass, field

import numpy as np

from skmlp._base.typing import NDArray
from skmlp.preprocessing._encoders.base import Chunk
from skmlp.preprocessing._encoders.crosses import Crosses
from skmlp.preprocessing._encoders.generated import CLIP, Feature
from skmlp.preprocessing._fold_encoding.feature_search import FeatureSearch
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._fold_encoding.target_encoding import (
    Split,
    cell_means,
    honest_means,
    standardized,
)
from skmlp.preprocessing._formulas import smooth_clip


@dataclass(eq=False)
class CrossStatistics:
    """Those of one table. Each cross is computed once, however many folds choose it."""

    table: TrainingTable
    counted: NDArray  # what each row adds to the size of its cell
    fewest_rows: int  # in a cell that is kept
    _features: dict[tuple[int, ...], Feature | None] = field(default_factory=dict)
    #: Each row's cell, and the log size of that cell.
    _cells: dict[tuple[int, ...], tuple[NDArray, NDArray]] = field(default_factory=dict)

    def feature(self, columns: tuple[int, ...], search: FeatureSearch) -> Feature | None:
        """A feature of `Crosses` with the statistics of all rows, unless no new row can use it."""
        if columns not in self._features:
            self._features[columns] = self._fit(columns, search)
        return self._features[columns]

    def _fit(self, columns: tuple[int, ...], search: FeatureSearch) -> Feature | None:
        table, targets = self.table, self.table.main_targets
        keys, cells = np.unique(search.keys(columns), return_inverse=True)
        n_rows = np.bincount(cells[table.weights > 0], minlength=len(keys))
        kept: NDArray = table.spans_groups(cells) & (n_rows >= self.fewest_rows)
        if not kept.any():
            return None
        keys, cells = keys[kept], (np.cumsum(kept) * kept)[cells]
        log_sizes = self._log_sizes(cells)
        self._cells[columns] = cells.astype(np.int32), log_sizes
        unit = max(float(np.sqrt(np.average(log_sizes**2, weights=table.weights))), 1)
        weights = table.weights * (cells > 0)
        means = cell_means(cells, standardized(targets.values, table.weights), weights)[0]
        sizes = np.log1p(np.bincount(cells, self.counted * (cells > 0)))
        name = " & ".join(["{}"] * len(columns))
        outputs = [f"{name}_target{k}" for k in range(len(targets.names))]
        return {
            "parents": list(columns),
            "names": [f"{name}_frequency", *outputs],
            "parts": [search.parts[column] for column in columns],
            "keys": keys,
            "values": np.column_stack([sizes / unit, smooth_clip(means, CLIP)])[1:].astype("f4"),
            "unit": unit,
            "targets": targets.names,
        }

    def _log_sizes(self, cells: NDArray) -> NDArray:
        """The log size of each row's cell. Like a new row, it is not among those counted."""
        weights = own = self.counted * (cells > 0)
        if self.table.groups is not None:
            both = np.unique(cells * len(cells) + self.table.groups, return_inverse=True)[1]
            own = np.bincount(both, weights)[both]
        return np.log1p(np.maximum(np.bincount(cells, weights)[cells] - own, 0)).astype(np.float32)

    def write(self, encoder: Crosses, rows: Chunk, split: Split, out: NDArray) -> None:
        """Write the encoder's outputs for all rows, from the targets that may inform each."""
        targets = self.table.target_values(encoder.features[0]["targets"])
        targets = standardized(targets, split.weights)
        parts = np.split(out, len(encoder.features), axis=1)
        for feature, part in zip(encoder.features, parts, strict=True):
            columns = tuple(feature["parents"])
            if columns not in self._cells:  # An earlier call made the feature.
                cells = Crosses.of([feature]).cells(rows)[0]
                self._cells[columns] = cells, self._log_sizes(cells)
            cells, log_sizes = self._cells[columns]
            part[:, 0] = log_sizes / feature["unit"]
            part[:, 1:] = smooth_clip(honest_means(cells, targets, split), CLIP)
