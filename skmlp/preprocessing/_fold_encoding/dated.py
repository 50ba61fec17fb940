"""Fold encoding for rows that have dates: the calendar, and groups that go on through time."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import numbers_of, with_numbers
from skmlp.preprocessing._encoders import Numbers
from skmlp.preprocessing._encoders.calendar import MONTHS, WEEKDAYS, Calendar, rule_numbers
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.special_days import find_special_days
from skmlp.preprocessing._fold_encoding.table import TrainingTable, ranks
from skmlp.preprocessing._input.cells import ANY_DATE
from skmlp.preprocessing._table_encoder import TableEncoder

_MOST_DATES = 6
#: The largest value of an output for special days.
_LARGEST = 3.0
#: In days: the usual step up to which rows get their weekday, and from which they get their month.
_DAILY, _MONTHLY = 3, 28
#: Groups are judged by this latest share of the rows.
_LATEST = 0.2


class _Relearned(NamedTuple):
    """An output that each fold learns anew, from its own training rows."""

    output: int
    days: NDArray
    y: NDArray
    scale: float
    least_evidence: float


@dataclass(eq=False)
class DatedFoldEncoder(FoldEncoder):
    """Appends a `Calendar` for each date column that has a use for one."""

    special_days: tuple[_Relearned, ...] = ()

    @classmethod
    def fit(
        cls, encoder: TableEncoder, inputs: Matrix, table: TrainingTable, *, frozen: bool = False
    ) -> Self:
        if _groups_go_on(table):
            table = replace(table, groups=None)
        fitted = super().fit(encoder, inputs, table, frozen=frozen)
        if frozen or (found := encoder.find(Numbers)) is None:
            return fitted
        numbers = found[0]
        dates = numbers.scaled[numbers.kinds[numbers.scaled] & ANY_DATE > 0]
        for position in dates[:_MOST_DATES].tolist():
            fitted = fitted._with_calendar(position, int(numbers.columns[position]))
        return fitted

    def _with_calendar(self, position: int, column: int) -> Self:
        table, none = self.table, np.zeros(0, np.intp)
        calendar = Calendar(none, np.array([column]), [], position, none, none, none)
        days = calendar.days(self._rows)
        outputs: dict[str, tuple[NDArray, NDArray]] = {}  # the rules and values of each
        is_time = np.array_equal(ranks(self._rows.numbers[:, position]), table.ticks)  # type: ignore[arg-type]
        for name, rule in _indicators(days).items() if is_time else ():
            outputs[name] = np.array([rule]), np.ones(1)
        special_days = list(self.special_days)
        for k, y in enumerate(table.main_targets.values):
            effects, least = find_special_days(days, y, table.weights)
            if effects.any():
                scale, rules = _LARGEST / np.abs(effects).max(), np.flatnonzero(effects)
                special_days.append(
                    _Relearned(self.encoder.n_outputs + len(outputs), days, y, scale, least)
                )
                outputs[f"_special_day{k}"] = rules, scale * effects[rules]
        if not outputs:
            return self

        all_rules, values = zip(*outputs.values(), strict=True)
        calendar = replace(
            calendar,
            sources=np.full(len(outputs), column),
            suffixes=list(outputs),
            rules=np.concatenate(all_rules),
            outputs=np.arange(len(outputs)).repeat([len(rules) for rules in all_rules]),
            values=np.concatenate(values),
        )
        shared = numbers_of(self.inputs)
        block = np.zeros((len(shared), len(outputs)), shared.dtype)
        calendar.transform(self._rows, block)
        return replace(
            self,
            encoder=replace(self.encoder, encoders=[*self.encoder.encoders, calendar]),
            inputs=with_numbers(self.inputs, np.hstack([shared, block])),
            special_days=tuple(special_days),
        )

    def matrix(self, encoder: TableEncoder, training_rows: NDArray, seed: int = 0) -> Matrix:
        inputs = super().matrix(encoder, training_rows, seed)
        if not self.special_days:
            return inputs
        numbers, weights = numbers_of(inputs).copy(), self.table.fold_weights(training_rows)
        for output, days, y, scale, least in self.special_days:
            effects = np.append(find_special_days(days, y, weights, least).effects, 0)
            numbers[:, output] = self.table.expanded(
                scale * effects[rule_numbers(days)].sum(axis=0)
            )
        return with_numbers(inputs, numbers)


def _indicators(days: NDArray) -> dict[str, int]:
    """The rules that get an output each. A sine and a cosine blur a pattern of so few values."""
    days = np.unique(days)
    if len(days) < 14:
        return {}
    step, (weekdays, months, *_) = np.median(np.diff(days)), rule_numbers(days)
    if step <= _DAILY:
        return {f"_weekday{k}": rule for k, rule in enumerate(WEEKDAYS) if rule in weekdays}
    if step >= _MONTHLY and np.ptp(days) > 700 and np.ptp(months):
        return {f"_month{k}": rule for k, rule in enumerate(MONTHS, 1) if rule in months}
    return {}


def _groups_go_on(table: TrainingTable) -> bool:
    """Whether most of the latest rows are of groups that had begun before, as stores are.

    The rows to come will then be of those groups too, so their identity is worth learning.
    """
    if table.groups is None or table.ticks is None:
        return False
    is_late = table.ticks >= max(np.quantile(table.ticks, 1 - _LATEST), 1)
    return bool(
        is_late.any() and np.isin(table.groups[is_late], table.groups[~is_late]).mean() > 0.5
    )
