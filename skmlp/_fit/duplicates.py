"""Duplicate and interpolated rows. They share their original's fold, inputs and statistics."""

from functools import partial

import numpy as np

from skmlp._base.typing import Matrix, NDArray, Preprocessor
from skmlp._data.target import Target
from skmlp._fit.context import FitContext
from skmlp._params.evolved_fields import Settings
from skmlp.preprocessing import TabularPreprocessor


def looks_for_duplicates(context: FitContext, settings: Settings) -> bool:
    """That needs all rows at hand. scikit-learn's MLP does not look."""
    return context.has_all_rows and settings.preset != "classic"


def originals_of(
    context: FitContext,
    settings: Settings,
    preprocessor: Preprocessor,
    matrix: Matrix,
    labels: NDArray,
    target: Target,
) -> NDArray | None:
    """Each training row's original, if any is a duplicate. The first candidate decides for all."""
    dataset = context.inputs.training
    if not looks_for_duplicates(context, settings):
        return None
    encoder = preprocessor.table_encoder_ if isinstance(preprocessor, TabularPreprocessor) else None
    find = context.defaults.encoding_rules(settings.preset).find_originals
    X = dataset.table() if encoder else None
    originals = context.decisions.settle(
        "originals", partial(find, encoder, X, matrix, labels, target.has_classes)
    )
    if originals is None:
        return None
    own = np.arange(len(originals))
    for values in dataset.groups, dataset.time:  # A duplicate has those of its original.
        if values is not None:
            originals = np.where(values[originals] == values, originals, own)
    return None if np.array_equal(originals, own) else originals


def without_duplicates(weights: NDArray | None, originals: NDArray) -> NDArray:
    """The sample weights, with 0 for the duplicate rows."""
    return (originals == np.arange(len(originals))) * (1.0 if weights is None else weights)
