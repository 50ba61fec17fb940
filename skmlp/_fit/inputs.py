"""From the arguments of a call to checked datasets."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.warn import warn
from skmlp._data import inputs, shards
from skmlp._data.dataset import Dataset, read_dataset
from skmlp._data.labels import read_labels
from skmlp._data.missing import is_incomplete
from skmlp._data.missing_codes import without_missing_codes
from skmlp._data.time import read_time
from skmlp._data.values import read_values
from skmlp._fit.call import Call
from skmlp._fit.capacity import require_room_for_columns, require_room_for_targets
from skmlp._fit.constraints import read_constraints
from skmlp._params.defaults import Defaults
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import ClassifierParameters
from skmlp.preprocessing._input.selection import chosen_column


class FitInputs(NamedTuple):
    """The arguments of a call, checked but not yet transformed."""

    columns: dict[str, Any]  # ``n_features_in_`` and the like
    training: Dataset
    validation: Dataset | None  # if X_val was given


def read_inputs(call: Call, settings: Settings) -> FitInputs:
    """Check the arguments, and the parameters that name columns."""
    given, owner = call.arguments, type(call.estimator).__name__
    classifies = isinstance(call.estimator, ClassifierParameters)
    read_rows = partial(read_dataset, read_y=read_labels if classifies else read_values)
    X = inputs.read_table(
        given.X, settings.preprocessor, call.earlier.columns if call.earlier else {}
    )
    if call.earlier:
        inputs.check_columns_of(shards.local(X), columns := call.earlier.columns, owner)
    else:
        columns = inputs.columns_of(shards.local(X), settings.preprocessor)
    require_room_for_columns(shards.local(X), settings)
    require_room_for_targets(given.y)
    training = read_rows(X, given.y, given.sample_weight, given.groups, "")
    training = read_constraints(training, settings, columns)
    _check_missing(call, settings, training)
    if (time_feature := getattr(settings, "time_feature", None)) is not None:
        column = chosen_column("time_feature", time_feature, columns)
        training = replace(training, time=read_time(training.table(), column), time_column=column)
    if given.X_val is None and given.y_val is None and given.sample_weight_val is None:
        return FitInputs(columns, training, None)
    if given.X_val is None or given.y_val is None:
        raise ValueError("X_val and y_val must be given together, and sample_weight_val with them.")
    if settings.early_stopping is False:
        warn("X_val has no effect with early_stopping=False.")
        return FitInputs(columns, training, None)
    X = inputs.read_table(given.X_val, settings.preprocessor, columns)
    try:
        inputs.check_columns_of(shards.local(X), columns, owner)
    except ValueError as error:
        raise ValueError(f"X_val does not have the columns of X. {error}") from None
    validation = read_rows(X, given.y_val, given.sample_weight_val, None, "_val")
    _check_missing(call, settings, validation)
    return FitInputs(columns, training, validation)


def with_real_targets(
    given: FitInputs, call: Call, settings: Settings, defaults: Defaults
) -> FitInputs:
    """Without the codes for a missing target, if ``target_transformer`` says to leave them out."""
    if isinstance(call.estimator, ClassifierParameters):
        return given
    chosen = settings.target_transformer
    if is_word(chosen, "auto"):
        chosen = defaults.before_data(vars(settings), False)["target_transformer"]
    if not is_word(chosen, "tabular"):
        return given
    usual = call.earlier.value_target.usual_range() if call.earlier else None
    training = without_missing_codes(given.training, usual)
    _check_missing(call, settings, training)
    if given.validation is None:
        return given._replace(training=training)
    y = training.y.reshape(len(training.y), -1)
    usual = np.array([np.fmin.reduce(y), np.fmax.reduce(y)])
    return FitInputs(given.columns, training, without_missing_codes(given.validation, usual))


def _check_missing(call: Call, settings: Settings, dataset: Dataset) -> None:
    """Refuse what cannot work if y has missing cells."""
    if not is_incomplete(dataset.y):
        return
    name, empty = f"y{dataset.suffix}", np.isnan(dataset.y).all(axis=0)
    if empty.all():
        raise ValueError(f"{name} contains only NaN.")
    # Later batches and validation rows may lack a target, but its scale must come from somewhere.
    if empty.any() and not (call.earlier or dataset.suffix):
        label = list(getattr(call.arguments.y, "columns", range(empty.size)))[empty.argmax()]
        raise ValueError(f"y (column {label!r}) contains only NaN, so it cannot be learned.")
    own = "accuracy" if isinstance(call.estimator, ClassifierParameters) else "r2"
    scoring = getattr(settings, "scoring", None)
    if isinstance(scoring, str) and scoring not in ("auto", "loss", own):
        raise ValueError(
            f"{name} has missing values, which scoring={scoring!r} cannot take. Use 'loss', "
            f"{own!r}, or a scorer that leaves NaN out."
        )
