"""Targets such as 99999 or −999 that stand for "missing". All other targets are learned."""

from dataclasses import replace

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._base.warn import warn
from skmlp._data.dataset import Dataset

_NINES = np.round([10.0**k - last for k in range(2, 16) for last in (1, 0.1, 0.01)], 2)
#: With their roundings to float32, as far as those are still all nines.
_CODES = np.union1d(_NINES, _NINES[_NINES < 1e5].astype(np.float32))
#: A code lies outside the range of the other targets by more than this many times its width.
_FAR = 3
_FEWEST_OTHERS, _ROWS_NAMED = 8, 10


class OnlyCodesError(ValueError):
    """No target of a call is left to learn from."""


def without_missing_codes(dataset: Dataset, usual: NDArray | None) -> Dataset:
    """Leave out the targets that are all nines and far from the rest, with a warning.

    ``usual`` has shape (2, n_targets): the range of the targets that came before, if any did.
    """
    y, name = dataset.y.reshape(len(dataset.y), -1), f"y{dataset.suffix}"
    if usual is not None and usual.shape[1] != y.shape[1]:
        return dataset  # Encoding refuses it.
    coded = np.isin(np.abs(y), _CODES)
    for column in np.flatnonzero(coded.any(axis=0)):
        values, nines = y[:, column], coded[:, column].copy()
        others = values[~nines & ~np.isnan(values)]
        coded[nines, column] = _are_codes(
            values[nines], others, None if usual is None else usual[:, column]
        )
    if not coded.any():
        return dataset

    rows = np.flatnonzero(coded.any(axis=1))
    places = (rows if dataset.kept is None else dataset.kept[rows]).tolist()
    more = f" and {len(places) - _ROWS_NAMED} more" if len(places) > _ROWS_NAMED else ""
    warn(
        f"{name} holds {' and '.join(f'{code:.15g}' for code in np.unique(y[coded]))}, far from "
        f"its other values, in the rows at positions {places[:_ROWS_NAMED]}{more}. That looks "
        "like a code for a missing value, so those targets are left out. If they are real, pass "
        "target_transformer='standard' (under a log link, 'mean')."
    )
    if coded.all():
        raise OnlyCodesError(f"{name} holds nothing but a code for a missing value.")
    if y.shape[1] > 1:
        return replace(dataset, y=np.where(coded, np.nan, y))
    return dataset.take(np.flatnonzero(~coded[:, 0]))


def _are_codes(nines: NDArray, others: NDArray, usual: NDArray | None) -> NDArray | bool:
    if usual is None and len(others) < _FEWEST_OTHERS:
        return False
    if len(others) >= _FEWEST_OTHERS and _are_prices(others):
        return False
    rest = others if usual is None else np.append(others, usual)
    low, high = float(rest.min()), float(rest.max())
    # Where all other targets are equal, these are all there is to learn.
    reach = _FAR * (high - low) if high > low else np.inf
    return (nines < low - reach) | (nines > high + reach)


def _are_prices(values: NDArray) -> bool:
    """Whether most end in a nine, as 29 and 4.99 do. Beside those, 999 is one more price."""
    distinct = np.unique(np.abs(values[values != 0]))
    cents = np.round(np.minimum(distinct, 1e15) * 100)
    ends_in_nine = (cents % 100 == 99) | (cents % 1000 == 900)
    return 2 * int(ends_in_nine.sum()) > len(distinct)
