"""The error model of format 2. Its scores had one distribution, whatever the prediction."""

from typing import Any

import numpy as np

from skmlp._base.plain import TAG
from skmlp._model.distribution import LEVELS
from skmlp._model.quantiles import interpolated

#: Its drifting level had Student's distribution, and was added to the bounds. A variance of this
#: many times the squared pace gives about the same 90% intervals.
_REACH = 4.0


def migrate(intervals: Any, target: dict[str, Any]) -> Any:
    """The plain state of a predictor's ``intervals`` in format 3."""
    if target[TAG] == "classes":
        return "older"
    if isinstance(intervals, str):
        return intervals
    bands = intervals["bands"]
    zeros = np.zeros(len(bands))
    support = {
        TAG: "support",
        "step": zeros,
        "atoms": np.zeros((0, len(bands))),
        "gaps": np.zeros((0, len(bands))),
        "origin": zeros,
        "low": np.array([0.0 if band and not band["signed"] else -np.inf for band in bands]),
        "high": zeros + np.inf,
    }
    return {
        TAG: "intervals",
        "columns": intervals["columns"],
        "bands": [band and _band(band) for band in bands],
        "support": support,
        "novelty": None if intervals["time_column"] is None else _novelty(intervals),
    }


def _band(band: dict[str, Any]) -> dict[str, Any]:
    levels, values = band["scores"]["levels"], band["scores"]["values"]
    return {name: band[name] for name in (TAG, "sizes", "seen", "slopes")} | {
        "knots": np.array([0.0, 1.0]),
        "scores": np.tile(interpolated(levels, values, LEVELS), (2, 1)),
        "mix": 0.0,
        "shifts": np.zeros(len(LEVELS)),
        "n_rows": 1 / min(levels[0], 1 - levels[-1]) - 1,
    }


def _novelty(intervals: dict[str, Any]) -> dict[str, Any]:
    """It knew no first time, so the range reaches further back than any time does."""
    drifts = [band["drift"] if band else {"pace": 0, "growth": 0} for band in intervals["bands"]]
    # An error size is about 1.6 standard deviations.
    per_unit = np.array([[_REACH * d["pace"] ** 2 + d["growth"] / 1.6**2 for d in drifts]])
    width = 1e30
    return {
        TAG: "novelty",
        "numeric": np.array([intervals["time_column"]]),
        "low": np.array([-width]),
        "high": np.array([intervals["last_time"]]),
        "if_missing": 0 * per_unit,
        "walk": per_unit * width,
        "tilt": 0 * per_unit,
        "categorical": np.zeros(0, np.intp),
        "if_unseen": per_unit[:0],
    }
