"""The fitted state of `TabularPreprocessor`, which is also its saved format.

It holds only arrays, lists, strings, numbers and dicts with string keys. `_encode.py` applies it,
and anything that exports it must compute the same. The output's columns come in four blocks:

1. **Scaled values.** For each k, with x the input column `numeric[scaled[k]]` (a date is its UTC
   seconds since 1970, a duration its seconds): z = (x − offset[k]) / scale[k], or `fill[k]` where x
   is missing; z is cut to ±1e100; and the output is z / √(1 + (z / clip)²), or z without a clip.
2. **Indicators**, 1 where the input column `numeric[flagged[k]]` is missing and otherwise 0.
3. **Cycles.** For each k, with t the input column `numeric[cyclic[k]]` and
   a = 2π · (t mod periods[k]) / periods[k], the two columns sin a and cos a; 0 where t is missing.
4. **Categories**, column after column: one-hot columns, then a `Wide` column's extras. A cell is
   looked up by its name (`_cells.level_name`; "" when missing) to give a level r, and 0 if it is
   unknown. Then, with g = first_level + r, `hot_value[g]` goes to output `hot_output[g]`, unless it
   is 0. All other one-hot outputs are 0.

If that makes no column, the output is one column of zeros. A state fitted on sparse input has only
the first block, with every input column, zero offsets and no clip.
"""

from typing import TypedDict

import numpy as np


class TargetMeans(TypedDict):
    """What cross-fitting needs to take some rows out of the target means. Prediction does not."""

    classes: list[str | float] | None  # None for continuous targets
    prior: np.ndarray  # (n_targets,), the mean of each class indicator or output
    projection: np.ndarray  # (n_targets, n_means), from centred targets to the outputs' units
    sums: np.ndarray  # (n_levels + 1, n_means), weighted sums of centred, projected targets
    weight: np.ndarray  # (n_levels + 1,), in rows of average weight
    row_weight: float  # that average
    smoothing: float  # a mean is sums / (weight + smoothing), clipped smoothly


class Wide(TypedDict):
    """The extra outputs of a column with many levels: its frequency, then its target means."""

    first_output: int
    values: np.ndarray  # (n_levels + 1, n_extras), the finished outputs for each level
    target_means: TargetMeans | None


class Category(TypedDict):
    """One categorical input column."""

    column: int
    kinds: int  # an unknown cell of any other kind is an error
    levels: dict[str, int]  # from 1
    aliases: dict[str, int]  # for cells that are numbers: "7" finds the text level "007"
    first_level: int  # where its n_levels + 1 entries start in `hot_output` and `hot_value`
    wide: Wide | None


class State(TypedDict):
    """See the module's docstring."""

    dtype: str
    is_sparse: bool
    clip: float | None
    numeric: np.ndarray  # the input columns that are not categorical, in rising order
    kinds: np.ndarray  # theirs (see _cells.py); 0 for an empty column, which accepts anything
    scaled: np.ndarray  # positions in `numeric`, as are `flagged` and `cyclic`
    offset: np.ndarray
    scale: np.ndarray
    fill: np.ndarray  # the median, already scaled
    flagged: np.ndarray
    cyclic: np.ndarray
    periods: np.ndarray  # in seconds
    categories: list[Category]
    hot_output: np.ndarray
    hot_value: np.ndarray
    sources: np.ndarray  # for each output, the input column that it comes from
    suffixes: list[str]  # for each output after the first block, the end of its name
