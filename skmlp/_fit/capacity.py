"""Refusing a fit that cannot be held in memory, before the work that would only find that out.

These are lower bounds from a few sizes. `planning` counts the weights once the network is known.
"""

import scipy.sparse

from skmlp._base.memory import explained, require_memory
from skmlp._base.typing import Table
from skmlp._data.dataset import Arguments
from skmlp._params.evolved_fields import Settings
from skmlp._params.profile import DataProfile

#: A run's weights, gradient and best weights, and the model's copy, in float32.
_BYTES_PER_WEIGHT = 16
#: A member's history and the Python objects around it.
_BYTES_PER_MEMBER = 2**15
#: Held-out outputs, their sums and their blend, in float64.
_BYTES_PER_PREDICTION = 24
#: The targets as they are read, scaled and described, in float64.
_BYTES_PER_TARGET = 32
_NARROWEST_AUTOMATIC_LAYER = 32


def require_room_for_columns(X: Table, settings: Settings) -> None:
    """A sparse matrix costs nothing for an empty column, but a network does."""
    if scipy.sparse.issparse(X) and X.ndim == 2:
        sizes: str | tuple[int, ...] = getattr(settings, "hidden_layer_sizes", ())
        width = _NARROWEST_AUTOMATIC_LAYER if isinstance(sizes, str) else (*sizes, 1)[0]
        require_memory(
            X.shape[1] * width * _BYTES_PER_WEIGHT,
            f"A network for the {X.shape[1]:,} columns of the sparse X",
            "Drop the empty columns, hash them into fewer, or use smaller hidden_layer_sizes.",
        )


def require_room_for_targets(y: object) -> None:
    """Several copies are made of a dense y. That of a sparse one is counted as it is read."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and not scipy.sparse.issparse(y):
        require_memory(
            shape[0] * shape[1] * _BYTES_PER_TARGET,
            f"Learning {shape[1]:,} targets from {shape[0]:,} rows",
            "Fit some columns of y at a time, or pass fewer rows at a time to partial_fit.",
        )


def out_of_memory(error: MemoryError, arguments: Arguments) -> MemoryError:
    """For a fit that passed all those checks, and still did not have enough."""
    X, y = (f" of shape {a.shape}" if hasattr(a, "shape") else "" for a in arguments[:2])
    return explained(
        error,
        f"Fitting X{X} to y{y}",
        "Use fewer columns, targets, n_members or n_jobs, or pass batches of rows to partial_fit.",
    )


def require_room_for_members(settings: Settings, profile: DataProfile) -> None:
    """Each member has a list of its rows, and each row a prediction for every output."""
    splits = settings.early_stopping and not profile.has_validation_set
    require_memory(
        settings.n_members * (_BYTES_PER_MEMBER + 8 * profile.n_rows * splits),
        f"n_members={settings.n_members:,}",
        "A few dozen members give nearly all that can be gained.",
    )
    require_memory(
        profile.n_rows * profile.n_outputs * _BYTES_PER_PREDICTION * splits,
        f"Validating on {profile.n_rows:,} rows of {outputs_in_words(profile)}",
        "Use fewer, or pass a small X_val.",
    )


def outputs_in_words(profile: DataProfile) -> str:
    """The width of the last layer, as the user knows it."""
    noun = {"multiclass": "classes", "multilabel": "labels"}.get(profile.task, "outputs")
    return f"{profile.n_outputs:,} {noun}" if profile.n_outputs > 1 else "one output"
