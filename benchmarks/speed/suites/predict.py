"""Prediction, of one row and of many."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.speed.peers import ours, scikit_learn
from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from benchmarks.speed.workloads import DEFAULT, Data, Predictor, clouds, raw_table
from skmlp import MLPClassifier


def predict(settings: Settings) -> Iterator[Result]:
    """Predictions against scikit-learn's MLP, and of raw rows against CatBoost."""
    data = DEFAULT.data()
    models = {
        "skmlp": ours.estimator(DEFAULT, settings.engine),
        "scikit-learn": scikit_learn.estimator(DEFAULT),
    }
    for model in models.values():
        scikit_learn.fit_every_epoch(model, data)
    many = clouds(200_000, DEFAULT.n_features, DEFAULT.n_classes).X
    for name, X, n_calls, target in ("one row", many[:1], 1000, 5), ("200,000 rows", many, 2, 3):
        case = f"predict_proba of {name}, classic preset, default shape"
        if settings.only in case:
            yield from _compare(case, models, "predict_proba", X, n_calls, target, data, settings)

    from catboost import CatBoostClassifier  # Its threads must not exist during other suites.

    table = raw_table(5000)
    categories = list(table.X.select_dtypes("category"))
    models = {
        "skmlp": MLPClassifier(engine=settings.engine, random_state=0),
        "CatBoost": CatBoostClassifier(
            cat_features=categories, verbose=0, allow_writing_files=False
        ),
    }
    for model in models.values():
        model.fit(table.X, table.y)
    many = raw_table(100_000).X
    for name, X, n_calls, target in ("one", many[:1], 200, 1), ("100,000", many, 1, None):
        case = f"predict_proba of raw DataFrame rows, default preset: {name}"
        if settings.only in case:
            yield from _compare(case, models, "predict_proba", X, n_calls, target, table, settings)


def _compare(
    case: str,
    models: dict[str, Any],
    method: str,
    X: Any,
    n_calls: int,
    target: float | None,
    data: Data,
    settings: Settings,
) -> Iterator[Result]:
    def call(model: Any) -> Predictor:
        for _ in range(n_calls):
            getattr(model, method)(X)
        return model.predict

    contenders = {name: partial(call, model) for name, model in models.items()}
    outcome = race(case, contenders, 3 * settings.rounds, data.skill)
    yield from outcome.times("us/call", 1e6 / n_calls)
    yield outcome.speed_up(list(models)[1], target)
