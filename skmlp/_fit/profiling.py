"""From encoded rows to the figures that the defaults go by."""

import numpy as np
import scipy.sparse

from skmlp._base.checks import is_word
from skmlp._base.typing import Matrix, NDArray, Preprocessor
from skmlp._fit.encoding import Encoding
from skmlp._network.inputs import numbers_of
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import MLPSettings
from skmlp._params.profile import DataProfile
from skmlp.preprocessing import TabularPreprocessor

_SAMPLE_ROWS, _SAMPLE_CELLS = 4096, 2**22


def profile_of(encoding: Encoding, settings: Settings, seed: int, incremental: bool) -> DataProfile:
    """What the defaults may know, from a sample of the training rows."""
    training, target = encoding.training, encoding.target
    X, rows, groups = training.data.X, training.rows(), training.dataset.groups
    sparse = hasattr(X, "nnz")
    n_sampled = _SAMPLE_ROWS if sparse else min(_SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1] + 8)
    if isinstance(settings, MLPSettings) and settings.preset == "classic":
        embeds = settings.embedding and not is_word(settings.embedding, "auto")
        # Further candidates share this profile, and may need the rows.
        has_others = settings.candidates is not None and not is_word(settings.candidates, "auto")
        n_sampled = n_sampled if embeds or has_others or settings.weight_init == "data" else 1
    drawn = rows[:n_sampled]
    if len(rows) > n_sampled > 1:  # A single row is read only for its shape.
        drawn = np.sort(np.random.default_rng(seed).choice(rows, n_sampled, replace=False))
    sample = training.data.take(drawn)
    preprocessor = encoding.preprocessor
    texts = _text_features(preprocessor) if isinstance(preprocessor, TabularPreprocessor) else None
    return DataProfile(
        task=target.task,
        out_activation=target.out_activation,
        n_rows=len(rows),
        n_units=len(rows) if groups is None else len(np.unique(groups[training.counted])),
        n_inputs=X.shape[1],
        numeric=numeric_inputs(sample.X, preprocessor),
        n_outputs=target.n_raw_outputs,
        nonzeros_per_row=X.nnz / X.shape[0] if sparse else None,
        sample=sample,
        has_validation_set=encoding.validation is not None,
        incremental=incremental,
        fields=getattr(sample.X, "fields", ()),
        text_features=texts,
    )


def numeric_inputs(sample: Matrix, preprocessor: Preprocessor) -> NDArray:
    """The inputs that are worth an embedding."""
    numeric = _numeric_columns(numbers_of(sample))
    if isinstance(preprocessor, TabularPreprocessor):
        return np.setdiff1d(numeric, preprocessor.table_encoder_.long_vector_outputs())
    return numeric


def _numeric_columns(sample: Matrix) -> NDArray:
    """The columns of dense rows that have more than two values."""
    if scipy.sparse.issparse(sample):
        return np.empty(0, dtype=np.int64)
    between = (sample > sample.min(axis=0)) & (sample < sample.max(axis=0))
    return np.flatnonzero(between.any(axis=0)).astype(np.int64)


def _text_features(preprocessor: TabularPreprocessor) -> list[str] | list[int] | None:
    """The columns that are read as text, as ``text_features`` would list them."""
    texts = np.flatnonzero(preprocessor.table_encoder_.kinds_read() == "text")
    names = getattr(preprocessor, "feature_names_in_", None)
    return (texts if names is None else names[texts]).tolist() or None
