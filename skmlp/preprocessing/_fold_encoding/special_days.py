"""Finding the days of the month and of the year on which the target stands out."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from skmlp._base.typing import NDArray
from skmlp.preprocessing._encoders.calendar import FIRST_SPECIAL, LAST_DAY, N_RULES, rule_numbers

#: In standard errors, without a rule's most extreme day. One blizzard makes no holiday.
_LEAST_EVIDENCE = 3.5
#: The best rule also needs this many times the most that any has among shuffled days.
_MARGIN = 1.25
_MOST_RULES, _FEWEST_DAYS = 64, 60
#: A day is compared with the median of so many around it, and they lie at most so far apart.
_WINDOW, _WIDEST_STEP = 21, 3


class SpecialDays(NamedTuple):
    """What `find_special_days` finds."""

    effects: NDArray  # of each rule of `rules_of`, in standard deviations of y; most are 0
    least_evidence: float  # that a rule needed


def find_special_days(
    days: NDArray, y: NDArray, weights: NDArray, least_evidence: float | None = None
) -> SpecialDays:
    """From each row's day and target. By default a rule needs more evidence than chance gives."""
    counted = (weights > 0) & (np.abs(days) < LAST_DAY)
    days, places = np.unique(days[counted], return_inverse=True)
    y, weights = y[counted], weights[counted]
    if len(days) < _FEWEST_DAYS or np.median(np.diff(days)) > _WIDEST_STEP or not np.ptp(y):
        return SpecialDays(np.zeros(N_RULES), np.inf)
    sizes = np.bincount(places, weights)
    residuals = _residuals(days, np.bincount(places, weights * y / y.std()) / sizes)
    spread = np.abs(residuals * np.sqrt(sizes))
    # It is the standard deviation if they are normal, and not 0 if most days are alike.
    precision = np.sqrt(sizes) / max(np.quantile(spread, 0.8) / 1.28, spread.mean(), 1e-6)
    rules = rule_numbers(days)[FIRST_SPECIAL:]

    if least_evidence is None:
        effects, left = _greedy(rules, residuals, precision, _LEAST_EVIDENCE)
        if not effects.any():
            return SpecialDays(effects, _LEAST_EVIDENCE)
        # Rare events and heavy tails give far more evidence by chance than normal noise does.
        rng = np.random.default_rng(0)
        by_chance = [_evidence(rules, rng.permutation(left * precision)).max() for _ in range(20)]
        if _evidence(rules, residuals * precision).max() < _MARGIN * max(by_chance):
            return SpecialDays(np.zeros(N_RULES), np.inf)
        least_evidence = max(_LEAST_EVIDENCE, float(min(by_chance)))
    return SpecialDays(_greedy(rules, residuals, precision, least_evidence)[0], least_evidence)


def _greedy(
    rules: NDArray, residuals: NDArray, precision: NDArray, least_evidence: float
) -> tuple[NDArray, NDArray]:
    """Take the rule with the most evidence, again and again. Return the effects, and the rest."""
    effects, left = np.zeros(N_RULES), residuals.copy()
    for _ in range(_MOST_RULES):
        evidence = _evidence(rules, left * precision)
        if evidence[best := evidence.argmax()] < least_evidence:
            break
        chosen = (rules == best).any(axis=0)
        effect = np.average(left[chosen], weights=precision[chosen] ** 2)
        effects[best] += effect
        left[chosen] -= effect
    return effects, left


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
