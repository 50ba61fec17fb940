"""The new levels of a stream. Each waits for a second row, or it would give the first away."""

import zlib
from itertools import islice
from typing import TypeAlias

import numpy as np

from skmlp._base.typing import NDArray
from skmlp.preprocessing._encoders.counts import count_levels
from skmlp.preprocessing._encoders.levels import Levels, table_levels
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._targets import Targets

_MOST_WAITING = 2**16

#: By level, the checksum of the one row that has had it. Only further training needs them.
Waiting: TypeAlias = dict[str, int]


def recurring_levels(
    known: Levels, waiting: Waiting, table: TableReader, weights: NDArray
) -> tuple[list[str], Waiting]:
    """The unknown levels that two rows have now had, the commonest first, and those that wait."""
    is_new = (table_levels(known, table) == 0) & (weights > 0)
    if not is_new.any():
        return [], waiting
    # The mean position of a level's rows is that of its row, if it has only one.
    positions = Targets(np.arange(table.n_rows)[:, None], None)
    counts = count_levels(table, known["column"], 1.0 * is_new, positions)
    rows = counts.target_means.toarray()[:, 0].astype(np.intp)
    names, waiting, checksums = [], dict(waiting), _checksums(table, rows, known["column"])
    for k in np.argsort(-counts.rows, kind="stable").tolist():
        name, checksum = counts.levels[k], checksums[k]
        earlier = waiting.pop(name, None)
        # A further epoch brings the same row again.
        if counts.rows[k] > 1 or (earlier is not None and (earlier != checksum or not checksum)):
            names.append(name)
        else:
            waiting[name] = checksum
    return names, dict(islice(waiting.items(), max(len(waiting) - _MOST_WAITING, 0), None))


def _checksums(table: TableReader, rows: NDArray, column: int) -> list[int]:
    """Of some rows' numbers in the other columns; 0 if there are none to tell the rows apart."""
    others = np.delete(np.arange(table.n_columns), column)
    numbers = table.numbers(slice(0, table.n_rows), others)[0][rows]
    return [zlib.crc32(row[row == row].tobytes()) for row in numbers]
