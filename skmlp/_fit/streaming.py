"""What a stream's transformers learn from each further batch."""

from copy import copy
from dataclasses import replace

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._data.dataset import Dataset
from skmlp._data.values import Values
from skmlp._model.member import Member
from skmlp._model.predictor import Candidate, Predictor
from skmlp._network.dense import DenseNetwork
from skmlp._network.stages import Offset, Stage
from skmlp._network.stages.tokens import Products
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._moments import Moments
from skmlp.preprocessing._tabular import with_encoder

#: The earlier targets count for at most so many rows, or batches. An outlier is thus forgotten.
_ROWS_REMEMBERED, _BATCHES_REMEMBERED = 2048, 2
#: The targets' scale follows their spread at a distance of this factor, so noise does not move it.
_SLACK = 1.5
#: In those moments a target counts as at most so many deviations, so that a typo cannot dominate.
_FURTHEST = 1000


def updated(start: Candidate, batch: Dataset) -> Candidate:
    """The candidate with transformers that have seen this batch too."""
    return _with_settled_target(_with_updated_preprocessors(start, batch), batch)


def without_waiting_levels(model: Predictor) -> Predictor:
    """The same model without the levels that have so far come in one row only."""
    new = {id(voter.preprocessor): voter.preprocessor for voter in model.voters}
    for key, own in new.items():
        if isinstance(own, TabularPreprocessor):
            new[key] = with_encoder(own, own.table_encoder_.compact(), own.generated_features)
    return model.with_preprocessors([new[id(voter.preprocessor)] for voter in model.voters])


def target_moments(target: Values, batch: Dataset) -> NDArray | None:
    """`Values.moments` after this batch. None for a transformer that stays as it was fitted."""
    scaler, y = target.transformer, batch.y.reshape(len(batch.y), -1)
    if type(scaler) is not AffineScaler or scaler.method == "minmax" or scaler.cut_wild:
        return None
    if batch.offsets is not None and target.link == "identity":
        y = y - batch.offsets
    weights = np.ones(len(y)) if batch.weights is None else batch.weights / batch.weights.mean()
    if target.moments is None:
        first = Moments.of(y, weights)
        # Under a robust loss the scaler has left outliers out of both.
        mean = scaler.offset_ if scaler.method == "standard" else first.mean
        return np.array([first.weight, mean, np.minimum(first.std * first.varies, scaler.scale_)])
    n_rows, mean, std = target.moments
    n_rows = np.minimum(n_rows, max(_ROWS_REMEMBERED, _BATCHES_REMEMBERED * len(y)))
    reach = np.where(std > 0, _FURTHEST * std, np.inf)
    batch_moments = Moments.of(y.clip(mean - reach, mean + reach), weights)
    merged = Moments(n_rows, mean - std, mean + std, mean, std).merge(batch_moments)
    return np.array([merged.weight, merged.mean, merged.std * merged.varies])


def _with_updated_preprocessors(start: Candidate, batch: Dataset) -> Candidate:
    new = {id(preprocessor): preprocessor for preprocessor in start.preprocessors}
    for key, own in new.items():
        if isinstance(own, TabularPreprocessor):
            encoder = own.table_encoder_.updated(batch.table(), batch.weights)
            new[key] = with_encoder(own, encoder, own.generated_features)
    return replace(start, preprocessors=[new[id(own)] for own in start.preprocessors])


def _with_settled_target(start: Candidate, batch: Dataset) -> Candidate:
    """Move the targets' offset and scale towards those of the rows so far.

    The last layer makes up for a move, as in PopArt (van Hasselt et al. 2016), unless the scale
    shrinks. Its weights would then grow, and magnify every update of the layers below.
    """
    target = start.target
    if not isinstance(target, Values) or target.moments is None:
        return start
    if batch.y.size != len(batch.y) * target.n_targets:
        return start  # Encoding refuses it.
    moments, old = target_moments(target, batch), target.transformer
    assert moments is not None
    _, mean, std = moments
    centre, spread = (mean, std) if old.method == "standard" else (old.offset_, np.abs(mean))
    scale = np.where(spread > 0, np.clip(old.scale_, spread / _SLACK, spread * _SLACK), old.scale_)
    offset = np.where(np.abs(centre - old.offset_) > scale, centre, old.offset_)
    if np.array_equal(scale, old.scale_) and np.array_equal(offset, old.offset_):
        return replace(start, target=replace(target, moments=moments))

    new = copy(old)
    new.offset_, new.scale_ = offset, scale
    start = replace(start, target=replace(target, transformer=new, moments=moments))
    if target.link == "log":  # The level of the predictions follows the targets' mean.
        return start
    factor = np.minimum(ratio := old.scale_ / scale, 1)
    shift = (mean - offset) / scale - factor * (mean - old.offset_) / old.scale_
    per_output = np.repeat([ratio, factor, shift], len(target.quantiles) or 1, axis=1)
    members = [_with_scaled_outputs(member, *per_output) for member in start.members]
    return replace(start, members=members)


def _with_scaled_outputs(member: Member, ratio: NDArray, factor: NDArray, shift: NDArray) -> Member:
    """One whose outputs are ``factor`` times this one's plus ``shift``. Offsets take ``ratio``."""

    def scaled(stage: Stage) -> Stage:
        if isinstance(stage, Offset):
            return replace(stage, scales=stage.scales * ratio, shifts=stage.shifts * ratio)
        if isinstance(stage, Products):
            return replace(stage, spread=stage.spread * factor)
        return stage

    network, extras = member.network, dict(member.extras)
    assert isinstance(network, DenseNetwork)
    for block in network.blocks:
        if block.role in ("path", "token_path"):
            extras[block.name] = extras[block.name] * factor
    return replace(
        member,
        network=replace(network, stages=tuple(map(scaled, network.stages))),
        coefs=[*member.coefs[:-1], member.coefs[-1] * factor],
        intercepts=[*member.intercepts[:-1], member.intercepts[-1] * factor + shift],
        extras=extras,
    )
