"""Finding the days of the month and of the year on which the target stands out."""

import numpy as np
from scipy.ndimage import median_filter

from skmlp._base.typing import NDArray
from skmlp.preprocessing._encoders.calendar import FIRST_SPECIAL, LAST_DAY, N_RULES, rule_numbers

#: In standard errors, without a rule's most extreme day. One blizzard makes no holiday.
_LEAST_EVIDENCE = 3.5
_MOST_RULES, _FEWEST_DAYS = 64, 60
#: A day is compared with the median of so many around it, and they lie at most so far apart.
_WINDOW, _WIDEST_STEP = 21, 3


def find_effects(days: NDArray, y: NDArray, weights: NDArray) -> NDArray:
    """The effect of each rule of `rules_of`, in standard deviations of y. Most are 0."""
    effects, counted = np.zeros(N_RULES), (weights > 0) & (np.abs(days) < LAST_DAY)
    days, places = np.unique(days[counted], return_inverse=True)
    y, weights = y[counted], weights[counted]
    if len(days) < _FEWEST_DAYS or np.median(np.diff(days)) > _WIDEST_STEP or not np.ptp(y):
        return effects
    sizes = np.bincount(places, weights)
    residuals = _residuals(days, np.bincount(places, weights * y / y.std()) / sizes)
    precision = np.sqrt(sizes)
    spread = np.abs(residuals * precision)
    # It is the standard deviation if they are normal, and not 0 if most days are alike.
    precision /= max(np.quantile(spread, 0.8) / 1.28, spread.mean(), 1e-6)
    rules = rule_numbers(days)[FIRST_SPECIAL:]
    for _ in range(_MOST_RULES):
        evidence = _evidence(rules, residuals * precision)
        if evidence[best := evidence.argmax()] < _LEAST_EVIDENCE:
            break
        chosen = (rules == best).any(axis=0)
        effect = np.average(residuals[chosen], weights=sizes[chosen])
        effects[best] += effect
        residuals[chosen] -= effect
    return effects


def _residuals(days: NDArray, means: NDArray) -> NDArray:
    """What the local level and the day of the week leave of the daily means."""
    weekdays, weekly = (days % 7).astype(np.intp), np.zeros(len(days))
    for _ in range(2):
        residuals = means - median_filter(means - weekly, _WINDOW, mode="mirror")
        for weekday in np.unique(weekdays):
            weekly[weekdays == weekday] = np.median(residuals[weekdays == weekday])
    return residuals - weekly


def _evidence(rules: NDArray, scores: NDArray) -> NDArray:
    """For each rule, how many standard errors its days lie from zero, but for the farthest."""
    flat, evidence = rules.ravel(), np.zeros(N_RULES)
    others = np.maximum(np.bincount(flat, minlength=N_RULES) - 1, 1)
    for sign in (1, -1):
        signed, farthest = np.tile(sign * scores, len(rules)), np.zeros(N_RULES)
        np.maximum.at(farthest, flat, signed)
        sums = np.bincount(flat, signed, N_RULES) - farthest
        evidence = np.maximum(evidence, sums / np.sqrt(others))
    return evidence
