"""Driving the preprocessor as an estimator's fit does."""

import numpy as np

from skmlp.preprocessing._fold_encoding.feature_search import check_kinds
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._tabular import with_encoder


def updated(fitted, X, weights=None):
    """The preprocessor after a further batch of a stream."""
    return with_encoder(fitted, fitted.table_encoder_.updated(X, weights))


def kinds(fitted):
    return fitted.table_encoder_.feature_kinds().tolist()


class Folds:
    """A fitted preprocessor, and what each fold makes of it."""

    def __init__(self, fitted, X, y, weights=None, *, groups=None, time=None, frozen=False):
        encoder = fitted.table_encoder_
        inputs = encoder.transform_training(X, y, weights)
        table = TrainingTable.of(X, np.asarray(y), fitted.target_type, weights, groups, time)
        self.by_fold = FoldEncoder.fit(encoder, inputs, table, frozen=frozen)
        self.shared = with_encoder(fitted, self.by_fold.encoder)

    def fit(self, rows, wanted=None):
        generated = self.by_fold.generate(rows, check_kinds(wanted))
        return with_encoder(self.shared, self.by_fold.encoder.with_generated(generated), wanted)

    def matrix(self, preprocessor, rows, seed=0):
        return self.by_fold.matrix(preprocessor.table_encoder_, rows, seed)
