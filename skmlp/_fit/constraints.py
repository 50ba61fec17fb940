"""``monotonic_cst`` and ``offset_feature``: from the columns of X to the stages of a network."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit, logsumexp

from skmlp._base.typing import NDArray, Preprocessor, Table
from skmlp._data import inputs, shards
from skmlp._data.dataset import Dataset
from skmlp._data.target import Target
from skmlp._network.initializers import Design
from skmlp._network.inputs import numbers_of
from skmlp._network.monotone import MUTED, RISING
from skmlp._network.stages import Mute, Offset
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import MLPSettings
from skmlp._params.profile import DataProfile
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._encoders.offsets import Offsets, read_offsets
from skmlp.preprocessing._input.column_names import column_label
from skmlp.preprocessing._input.detection import find_parsers
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.selection import chosen_column


def read_constraints(dataset: Dataset, settings: Settings, columns: Mapping[str, Any]) -> Dataset:
    """The training rows with their offsets, and with what the two parameters say of X's columns."""
    if not isinstance(settings, MLPSettings):
        return dataset
    given, chosen = settings.monotonic_cst, settings.offset_feature
    if given is None and chosen is None:
        return dataset
    name = "offset_feature" if given is None else "monotonic_cst"
    if not columns:
        raise ValueError(f"{name} needs X to be a table of columns.")
    directions = None if given is None else _directions(given, columns)
    if chosen is None:
        return replace(dataset, directions=directions)
    column = chosen_column("offset_feature", chosen, columns)
    if directions is not None and directions[column]:
        label = column_label(columns.get("feature_names_in_"), column)
        raise ValueError(f"{label} is the offset_feature, so monotonic_cst cannot constrain it.")
    if scipy.sparse.issparse(shards.local(dataset.X)):
        raise ValueError("offset_feature needs dense input, but X is sparse.")
    offsets = shards.apply(partial(_offsets, column), dataset.table())[np.arange(len(dataset.y))]
    return replace(dataset, directions=directions, offset_column=column, offsets=offsets)


def _offsets(column: int, X: Table) -> NDArray:
    table = TableReader(X)
    table.parsers = find_parsers(table, np.array([column]))
    return read_offsets(table, slice(0, table.n_rows), column)


def _directions(given: Any, columns: Mapping[str, Any]) -> NDArray | None:
    directions = np.zeros(columns["n_features_in_"], np.int64)
    if isinstance(given, Mapping):
        for name, direction in given.items():
            directions[chosen_column("monotonic_cst", name, columns)] = direction
    elif len(given) == len(directions):
        directions[:] = given
    else:
        raise ValueError(
            f"monotonic_cst has {len(given)} entries, but X has {len(directions)} columns."
        )
    return directions if directions.any() else None


def refuse_conflicts(settings: Settings, dataset: Dataset, target: Target) -> None:
    """Refuse transformers and targets through which either parameter would lose its meaning."""
    for name, value in ("monotonic_cst", dataset.directions), ("offset_feature", dataset.offsets):
        if value is None:
            continue
        if target.task not in ("regression", "binary"):
            raise ValueError(f"{name} is for regression and two classes, but y is {target.task}.")
        scaler = getattr(target, "transformer", None)
        for parameter, transformer, known in (
            ("preprocessor", settings.preprocessor, inputs.BUILT_IN),
            ("target_transformer", scaler, (AffineScaler,)),
        ):
            if transformer is not None and type(transformer) not in known:
                raise ValueError(
                    f"{name} cannot hold through the {parameter} {type(transformer).__name__}. Use "
                    f"None or a built-in one, such as {parameter}='standard'."
                )
            if name == "offset_feature" and getattr(transformer, "cut_wild", False):
                raise ValueError(f"{name} cannot hold if the {parameter} has cut_wild=True.")


def with_constraints(
    profile: DataProfile, dataset: Dataset, preprocessor: Preprocessor
) -> DataProfile:
    """The profile with what the constraints say of one preprocessor's outputs."""
    directions, column, offset = dataset.directions, dataset.offset_column, None
    if isinstance(preprocessor, TabularPreprocessor):
        if directions is not None:
            directions = _output_directions(preprocessor, directions)
        if found := preprocessor.table_encoder_.find(Offsets):
            offset = found[1].start, 1.0, 0.0
    elif column is not None and isinstance(preprocessor, AffineScaler):
        offset = column, preprocessor.scale_[column], preprocessor.offset_[column]
    elif column is not None:
        offset = column, 1.0, 0.0
    return replace(profile, directions=directions, offset=offset)


def _output_directions(preprocessor: TabularPreprocessor, of_columns: NDArray) -> NDArray:
    encoder = preprocessor.table_encoder_
    unordered = preprocessor.is_categorical_ | ~encoder.ordered_columns()
    for column in np.flatnonzero(of_columns * unordered).tolist():
        label = column_label(getattr(preprocessor, "feature_names_in_", None), column)
        raise ValueError(
            f"{label} does not hold numbers or dates, so monotonic_cst cannot constrain it. For "
            "ordered categories, pass their codes as numbers."
        )
    return encoder.directions(of_columns)


def constrained(
    design: Design, settings: MLPSettings, profile: DataProfile, target: Target
) -> Design:
    """The design with its offset and its directions."""
    muted = np.zeros(profile.n_inputs, bool)
    if profile.offset is not None:
        muted[profile.offset[0]] = True
        design = _with_offset(design, profile, target)
    network = design.network
    if profile.directions is not None:
        _refuse_unless_monotone(settings, network.activations)
        muted |= profile.directions == MUTED
        network = network.monotone(np.where(muted, 0, profile.directions))
    if muted.any():
        network = network.with_stages(Mute((~muted).astype(np.float64)))
    numeric = design.numeric_columns
    return replace(design, network=network, numeric_columns=numeric[~muted[numeric]])


def _refuse_unless_monotone(settings: MLPSettings, activations: tuple[str, ...]) -> None:
    for name in set(activations).difference(RISING):
        raise ValueError(
            f"monotonic_cst needs an activation that never falls, which {name!r} does. Use 'auto', "
            f"or one of {', '.join(map(repr, RISING))}."
        )
    if settings.solver._name == "lm":
        raise ValueError("monotonic_cst cannot hold with solver='lm'. Use 'lbfgs' or 'auto'.")


def _with_offset(design: Design, profile: DataProfile, target: Target) -> Design:
    """Under a link, the stage also shifts the offsets to where the usual intercept suits them."""
    assert profile.offset is not None
    (column, unit, origin), sample = profile.offset, profile.sample
    offsets = numbers_of(sample.X)[:, column].astype(np.float64) * unit + origin
    weights = np.ones(len(offsets)) if sample.weights is None else sample.weights.astype(np.float64)
    baseline, scales, shift = design.baseline, np.ones(profile.n_outputs), 0.0
    if target.out_activation == "exp":
        shift = -logsumexp(offsets, b=weights / weights.sum())
    elif target.out_activation == "logistic":

        def excess(shift: float) -> float:
            mean = np.average(expit(baseline[0] + offsets + shift), weights=weights)
            return mean - expit(baseline[0])

        shift = scipy.optimize.brentq(excess, -offsets.max() - 1, 1 - offsets.min(), disp=False)
    else:
        scaler, n_targets = getattr(target, "transformer", None), sample.y.shape[1]
        scales = np.ones(n_targets) if scaler is None else 1 / scaler.scale_
        baseline = target.baseline(sample._replace(y=sample.y - offsets[:, None] * scales))
        scales = scales.repeat(profile.n_outputs // n_targets)
    stage = Offset(column, profile.n_inputs, unit * scales, (origin + shift) * scales)
    return replace(design, network=design.network.with_stages(stage), baseline=baseline)
