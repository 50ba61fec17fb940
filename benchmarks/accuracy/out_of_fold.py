"""Train candidates on samples of tables, and keep their predictions for `study.py`.

A sample comes from a table's training rows, and other training rows stand in for its test rows.
"""

import pickle
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from protocol import Table, answers
from variants import skmlp

from skmlp._data.dataset import Arguments
from skmlp._fit.fit import prepare
from skmlp._fit.judging import Judge, entry_of
from skmlp._fit.origin import Origin
from skmlp._io.fingerprint import SavedFormat
from skmlp._model.predictor import Predictor
from skmlp._params.declare import Params
from skmlp._params.defaults import Defaults
from skmlp._params.defaults.candidates import Portfolio, changes_of
from skmlp._params.defaults.styles import Style
from skmlp._params.defaults.work import work
from skmlp._params.profile import DataProfile
from skmlp._training.executors import train

_MOST_OTHER_ROWS = 2500


class Result(NamedTuple):
    """One candidate on one sample, without its refit."""

    held_out: np.ndarray
    other: np.ndarray
    size: float
    work: float
    seconds: float


@dataclass
class Sample:
    """The results are by style. None stands for the first candidate."""

    task: str
    y: np.ndarray  # values, or class numbers
    y_other: np.ndarray
    folds: list[np.ndarray] = field(default_factory=list)  # the rows that each holds out
    max_size: float = 0.0
    results: dict[Style | None, Result] = field(default_factory=dict)


class _Trying(Defaults):
    """Proposes some styles, whatever they cost."""

    def __init__(self, styles: list[Style]) -> None:
        self.styles, self.works = styles, list[float]()

    def portfolio(self, first: Params, fixed: Params, profile: DataProfile, seed: int) -> Portfolio:
        found = [changes_of(style, 0, first, profile) for style in self.styles]
        self.works = [work(first | changes, profile) for changes in [{}, *found]]
        return Portfolio(found)


def collect(table: Table, n_rows: int, styles: list[Style], cache: Path) -> None:
    """Add the styles that its file lacks to a sample of at most so many rows."""
    X, _, y, _ = table.split(0)
    order = np.random.default_rng(n_rows).permutation(len(y))
    own, other = np.split(order, [min(n_rows, int(0.7 * len(y)))])
    other, y = other[:_MOST_OTHER_ROWS], y.to_numpy()
    if not table.is_regression:
        other = other[np.isin(y[other], y[own])]
        y = np.searchsorted(np.unique(y[own]), y)
    path = cache / f"{table.name}-{len(own)}.pickle"
    sample = Sample(table.task, y[own], y[other])
    sample = pickle.loads(path.read_bytes()) if path.exists() else sample
    if not (styles := [style for style in styles if style not in sample.results]):
        return

    estimator, defaults = skmlp(refit=False, n_threads=1)(table, 0), _Trying(styles)
    call = estimator._call(Arguments(X.iloc[own], sample.y, None, None, None, None, None))
    with warnings.catch_warnings(action="ignore"):
        setup = prepare(call, Origin(0, SavedFormat(3, defaults)))
        sample.folds = [fold.validation for fold in setup.splitting.folds]
        sample.max_size, judge = setup.splitting.params["max_size"], Judge.of(setup)
        for trial in setup.lineup.trials:
            # Styles that come to the same have one trial, so its name tells which it is.
            place = int(trial.draft.name.split()[-1])
            members = train(replace(setup.job, tasks=trial.tasks))
            entry = entry_of(setup, judge, trial, {task.slot: m for task, m in members.items()})
            if len(members) < len(trial.tasks):
                continue  # It has diverged.
            columns, params = setup.context.inputs.columns, setup.splitting.params
            model = Predictor(columns, params, False, [entry.candidate], intervals="part")
            predicted = answers(estimator._with(model), table, X.iloc[other])
            sample.results[[None, *styles][place]] = Result(
                entry.predictions.reshape(len(own), -1).astype(np.float32),
                predicted.reshape(len(other), -1).astype(np.float32),
                entry.size,
                defaults.works[place],
                entry.seconds,
            )
    path.write_bytes(pickle.dumps(sample))
