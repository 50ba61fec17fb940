"""The settings of the one network that ``distill`` trains.

Its targets have no noise, and there are as many as it can use. So it needs neither regularization
nor validation.
"""

import math

import numpy as np

from skmlp._params.declare import Params
from skmlp._params.defaults import classic, monotone
from skmlp._params.profile import DataProfile
from skmlp.optimizers import AdamW, GroupRates
from skmlp.preprocessing import Embedding
from skmlp.schedules import Cosine

#: The parameters that describe the data, and so are the teacher's.
OF_DATA = (
    *("preset", "preprocessor", "categorical_features", "text_features", "time_feature", "dtype"),
    *("monotonic_cst", "offset_feature", "loss", "target_transformer", "class_weight"),
)
#: The student reads a generated feature if members with this share of the weight do.
LEAST_SHARE = 0.3

#: The made rows, and the rows that training passes over in all its epochs.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 50_000, 400_000, 2**25
_SAMPLES = 1_000_000


def n_made_rows(n_rows: int, n_numbers: float, n_tokens: float) -> int:
    """How many rows to make from so many, each of which has so many numbers and tokens."""
    wanted = np.clip(20 * n_rows, _FEWEST_ROWS, _MOST_ROWS) * _effort(n_tokens)
    return int(max(min(wanted, _MOST_CELLS / (n_numbers + 1)), n_rows))


def _effort(n_tokens: float) -> float:
    """Text is slow to read, and its merged tables leave the layers little to learn."""
    return 1 / (1 + n_tokens / 64)


def projects_words(teacher: Params, profile: DataProfile) -> bool:
    """Whether the first layer is no more than a projection of many sparse columns."""
    return profile.is_text and not monotone.is_constrained(teacher)


def settings(teacher: Params, profile: DataProfile, n_given: int, *, has_tokens: bool) -> Params:
    """For the made rows of a profile, which come from ``n_given`` real ones."""
    tokens = getattr(profile.sample.X, "tokens", None)
    n_tokens = profile.nonzeros_per_row or (0 if tokens is None else tokens.nnz / tokens.shape[0])
    values = classic.plain(AdamW(), profile) | _network(teacher, profile, n_given)
    values |= {
        "early_stopping": False,
        "token_dropout": 0.0 if has_tokens else 1.0,
        "solver": "adamw",
        "learning_rate": Cosine(hold=0.3),
        "learning_rate_init": 0.03,
        "group_rates": GroupRates(embedding=0.5),
        "beta_2": 0.99,
        "alpha": 0.0,
        "weight_decay": 0.0,
        "batch_size": 256,
        "max_iter": max(4, math.ceil(_SAMPLES * _effort(n_tokens) / profile.n_rows)),
        "n_iter_no_change": math.inf,
    }
    return monotone.suited(values) if monotone.is_constrained(teacher) else values


def _network(teacher: Params, profile: DataProfile, n_given: int) -> Params:
    # The time of a prediction grows with the square of the width.
    width = 64 if n_given < 10_000 and profile.n_outputs <= 4 else 96 if n_given < 100_000 else 128
    if projects_words(teacher, profile):
        n_components = 16 * math.ceil(min(profile.n_outputs + 8, 256) / 16)
        return {
            "hidden_layer_sizes": (n_components, width),
            "activation": ["identity", "silu"],
            "weight_init": "lecun",
        }
    is_dense, n_numeric = profile.nonzeros_per_row is None, len(profile.numeric)
    embedding = Embedding(n_frequencies=0, n_bins=24, n_outputs=2 if n_numeric <= 128 else 1)
    return {
        "hidden_layer_sizes": (width, width),
        "activation": "silu",
        "weight_init": "data",
        "embedding": embedding if 0 < n_numeric <= 512 else None,
        "input_scales": is_dense,
        "learn_slopes": True,
        "linear_path": True,
    }
