"""The parameters of the two evolved estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from skmlp._base.checks import check_flag, check_integer, check_real, invalid, is_sequence
from skmlp._evolution.individual import Mutations
from skmlp._network.activations import ACTIVATIONS
from skmlp._params import validators as read
from skmlp._params.declare import As, Auto, Frozen, like, parameter
from skmlp._params.fields import (
    ClassifierParameters,
    MLPParameters,
    MLPSettings,
    RegressorParameters,
)
from skmlp.callbacks import Callback
from skmlp.optimizers import Optimizer
from skmlp.regularizers import Penalty
from skmlp.schedules import Schedule

_like = partial(like, MLPParameters)


def _odds(name: str, value: Any) -> Mutations:
    if not (is_sequence(value) and len(value) == 4):
        raise invalid(name, value, "four numbers: " + ", ".join(Mutations._fields))
    odds = [read.probability(f"{name}[{i}]", number) for i, number in enumerate(value)]
    if abs(sum(odds) - 1) > 1e-3:
        raise invalid(name, value, "four numbers that add up to 1")
    return Mutations(*odds)


def _solver(name: str, value: Any) -> Optimizer:
    if not (solver := read.solver(name, value))._first_order:
        raise invalid(name, value, "a solver that follows a learning rate")
    return solver


def _schedule(name: str, value: Any) -> Schedule | None:
    if isinstance(schedule := read.learning_rate(name, value), str):
        raise invalid(name, value, "'cosine', 'constant' or a Schedule")
    return schedule


# fmt: off
@dataclass(eq=False, repr=False, kw_only=True)
class EvolvedParameters:
    """Those of both."""

    max_weights: As[int | Auto, int] = parameter("auto", check_integer, """int or "auto"
        The most edges and biases that a graph may have. ``"auto"`` is a tenth of the weights of one
        hidden layer of 100 units, or fewer if the table is very wide or has few rows.""",
        opens="Search")
    size_penalty: As[float | Auto, float] = parameter("auto", check_real, """float or "auto"
        Selection ranks by loss · (1 + size_penalty · weights). Raise it for a smaller graph that
        reads fewer inputs. ``"auto"`` is 0.02 / ``max_weights``.""")
    activation: str = parameter("silu", read.one_of(*ACTIVATIONS), """str
        Of the hidden nodes: any one that `MLPRegressor` takes. The outputs are linear.""")
    population_size: int = parameter(12, check_integer, """int
        The individuals trained in each generation: the survivors and their children.""")
    n_survivors: int = parameter(3, check_integer, """int
        How many of them are kept, to be the next generation's parents.""")
    mutation_rate: float = parameter(0.2, read.probability, """float in [0, 1]
        A child's mean number of mutations, for each weight of its parent. With 0 the graphs keep
        their first shapes.""")
    mutation_odds: As[Sequence[float], Mutations] = parameter(
        (0.15, 0.05, 0.65, 0.15), _odds, """four floats
        The odds of splitting an edge with a new node, deleting a node, adding an edge and deleting
        an edge. They add up to 1. At the size limit, edges are deleted to make room whatever the
        odds.""")
    preheat_nodes: As[int | Auto, int] = parameter("auto", read.count, """int or "auto"
        The hidden nodes of the first graphs, which are random. ``"auto"`` is about a sixteenth of
        ``max_weights``, and at most 32.""")
    preheat_edges: As[int | Auto, int] = parameter("auto", read.count, """int or "auto"
        Their edges. They get more if that is needed to put every node on a path from an input to an
        output. With no nodes and no edges, the search starts from an empty graph. ``"auto"`` is
        what fills half of ``max_weights``.""")
    preheat_depth: int = parameter(4, partial(check_integer, low=2), """int
        The layers of the first graphs, counting the inputs and the outputs.""")
    n_updates: As[int | Auto, int] = parameter("auto", check_integer, """int or "auto"
        The gradient updates of each individual in each generation. ``"auto"`` is typically 500.""")
    polish: int = parameter(20, read.count, """int
        The last generation gives the winner this many times ``n_updates``. 0 skips the polish.""")
    refit: bool = parameter(False, check_flag, """bool
        End the polish by training on all rows of X, the held-out ones included. The validation
        scores are those from before. ``X_val`` is never trained on.""")

    solver: As[str | Optimizer, Optimizer] = parameter("auto", _solver, """str or Optimizer
        As for `MLPRegressor`, except "lbfgs" and "lm". ``"auto"`` is AdamW. Its state starts afresh
        in each generation.""", opens="Optimizer")
    learning_rate: As[str | Schedule, Schedule | None] = parameter(
        "cosine", _schedule, """"cosine", "constant" or Schedule
        It runs its whole course within each generation. Its epoch is the generation.""")
    learning_rate_init: As[float | Auto, float] = _like(
        "learning_rate_init", text="""float or "auto"
        The learning rate, which the schedule multiplies. ``"auto"`` suits the solver: 0.04 for
        AdamW.""")
    momentum: As[float | Auto, float] = _like("momentum")
    nesterovs_momentum: As[bool | Auto, bool] = _like("nesterovs_momentum")
    beta_1: float = _like("beta_1")
    beta_2: As[float | Auto, float] = _like("beta_2", text="""float in [0, 1) or "auto"
        The decay of its running square. ``"auto"`` is 0.99.""")
    epsilon: float = _like("epsilon")
    batch_size: int | str = _like("batch_size", text="""int, "full", "proportional" or "auto"
        Rows per update. ``"auto"`` is 128.""")
    weight_decay: As[float | Auto, float] = parameter("auto", check_real, """float or "auto"
        The first individuals' decoupled decay of their edges. A child changes its parent's by a
        random factor, so selection tunes it, within 16 times this value either way. ``"auto"`` is
        0.02 to 0.2, and higher on smaller tables.""")
    penalty: As[Penalty | Auto | None, Penalty | None] = _like(
        "penalty", text="""Penalty, None or "auto"
        L1 and L2 terms. ``"auto"`` is a light L1 term, which lets idle edges fade.""")
    clip_norm: As[float | Auto | None, float | None] = _like(
        "clip_norm", text="""float, None or "auto"
        Scale each gradient down to this Euclidean norm. ``"auto"`` is None under AdamW.""")

    max_iter: As[int | Auto, int] = _like("max_iter", text="""int or "auto"
        Generations, the polish among them; 0 only initialises. ``"auto"`` is at most 60.""")
    max_time: float | None = _like("max_time", text="""float or None
        Seconds for the whole fit. Generations shorten to fit, and time is left for the polish.""")
    n_iter_no_change: float = parameter(20, read.patience, """int or inf
        Go on to the polish after more than this many generations without a new winner.""")
    early_stopping: As[bool | Auto, bool] = _like("early_stopping", text="""bool or "auto"
        Whether to hold rows out. Without them, selection is by the training loss. ``"auto"`` does
        unless there are very few rows.""")
    validation_fraction: float = parameter(0.2, read.share, """float in [0, 1)
        The share of the rows to hold out.""")
    validation_split: Any = _like(
        "validation_split", text="""splitter, int, list of index pairs, "last" or None
        A splitter's last split is used. ``"last"`` holds out the final rows, for data in time
        order.""")

    preprocessor: Any = _like(
        "preprocessor", text=""""tabular", "standard", "minmax", transformer, None or "auto"
        Fitted on X inside ``fit``. A transformer is cloned. ``"auto"`` is "tabular".""")
    categorical_features: Any = _like("categorical_features")
    generated_features: Any = _like("generated_features", text="""str, list of str, None or "auto"
        Kinds of features to generate; see `skmlp.preprocessing.TabularPreprocessor`.
        ``"auto"`` is None.""")

    callbacks: As[Sequence[Callback] | None, list[Callback]] = _like(
        "callbacks", text="""list of Callback or None
        See `skmlp.callbacks`. An epoch is a generation, and the weights are those of the winner so
        far; during ``on_gradient`` and ``on_update``, those of the individual in training.""")
    verbose: As[bool | int | Auto, int | str] = _like("verbose")
    warm_start: bool = _like("warm_start", text="""bool
        Let ``fit`` keep the transformers, and evolve further from the fitted graph.""")
    random_state: int | np.random.RandomState | None = _like(
        "random_state", text="""int, RandomState instance or None
        Seeds the split, the first graphs, the mutations and the batches.""")
    dtype: As[Any, np.dtype] = _like("dtype", text="""{"float32", "float64", "auto"}
        The network's precision. ``"auto"`` is float32.""")
    engine: str = parameter(
        "auto", read.one_of("auto", "native", "numpy"), """{"auto", "native", "numpy"}
        ``"auto"`` is the compiled engine if it is installed. NumPy is far slower on graphs.""")
    n_threads: int | None = _like("n_threads", text="""int or None
        Threads, which take whole individuals. None or -1 means the cores available, within
        ``OMP_NUM_THREADS``. Results do not depend on it.""")
# fmt: on


class EvolvedSettings(Frozen, EvolvedParameters, ClassifierParameters, RegressorParameters):
    """The settings of one search. Its one member is the winner, chosen by the loss."""

    preset = "tabular"
    scoring = "loss"
    n_members = n_init = 1
    n_jobs = candidates = None


Settings: TypeAlias = MLPSettings | EvolvedSettings
