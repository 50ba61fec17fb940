"""The constructor that the two MLPs share."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from skmlp._training.callback import Callback
from skmlp.optimizers import GroupRates, Optimizer
from skmlp.preprocessing._embedding import Embedding
from skmlp.regularizers import Dropout, InputScales, NormConstraint, Penalty
from skmlp.schedules import Schedule

Auto: TypeAlias = Literal["auto"]


# A dataclass writes the ``__init__`` that scikit-learn asks for: it only stores its arguments.
@dataclass(eq=False, repr=False)
class MLPParameters:
    """The parameters of both MLPs. `docstrings` describes them."""

    hidden_layer_sizes: int | Sequence[int] | Auto = "auto"
    activation: str | Sequence[str] = "auto"
    _: KW_ONLY
    preset: str = "tabular"

    weight_init: str = "auto"
    embedding: str | Embedding | Sequence[Embedding | None] | None = "auto"
    input_scales: bool | InputScales | Auto = "auto"
    learn_slopes: bool | Auto = "auto"

    solver: str | Optimizer = "auto"
    learning_rate: str | Schedule = "auto"
    learning_rate_init: float | Auto = "auto"
    group_rates: GroupRates | Auto | None = "auto"
    power_t: float = 0.5
    momentum: float | Auto = "auto"
    nesterovs_momentum: bool | Auto = "auto"
    beta_1: float = 0.9
    beta_2: float | Auto = "auto"
    epsilon: float = 1e-8
    batch_size: int | str = "auto"
    accumulate: int = 1
    shuffle: bool = True
    flat_spot: float = 0.0

    alpha: float | Auto = "auto"
    penalty: Penalty | Sequence[Penalty | None] | Auto | None = "auto"
    weight_decay: float | Sequence[float] | Auto = "auto"
    dropout: float | Dropout | Sequence[float | Dropout | None] | Auto | None = "auto"
    input_dropout: float | Dropout | Auto | None = "auto"
    regularization_schedule: str | Schedule = "auto"
    weight_averaging: float | Auto = "auto"
    norm_constraint: NormConstraint | Sequence[NormConstraint | None] | None = None
    clip_value: float | None = None
    clip_norm: float | Auto | None = "auto"

    max_iter: int | Auto = "auto"
    max_time: float | None = None
    max_fun: int = 15000
    tol: float | Auto = "auto"
    n_iter_no_change: float | Auto = "auto"
    early_stopping: bool | Auto = "auto"
    validation_fraction: float = 0.1
    validation_split: Any = None
    validation_interval: int | Auto = "auto"
    scoring: Any = "auto"
    refit: bool | Auto = "auto"
    calibration: bool | Auto = "auto"
    n_init: int = 1
    n_members: int | Auto = "auto"

    preprocessor: Any = "auto"
    categorical_features: Any = "from_dtype"

    callbacks: Sequence[Callback] | None = None
    verbose: bool | int = False
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    dtype: Any = "auto"
    engine: str = "auto"
    n_threads: int | None = None
    n_jobs: int | None = None
