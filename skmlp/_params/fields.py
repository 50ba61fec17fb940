"""The parameters of the two MLPs."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np

from skmlp._base.checks import check_flag, check_integer, check_real, invalid
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.initializers import INITIALIZERS
from skmlp._params import validators as read
from skmlp._params.declare import As, Auto, Frozen, parameter
from skmlp._params.listed import Listed, read_candidates
from skmlp.callbacks import Callback
from skmlp.losses import Loss
from skmlp.optimizers import GroupRates, Optimizer
from skmlp.preprocessing import Embedding
from skmlp.regularizers import Dropout, InputScales, NormConstraint, Penalty
from skmlp.schedules import Schedule

T = TypeVar("T")
#: One value for all layers or members, or one for each: as it is given, and as it is read.
Several: TypeAlias = T | Sequence[T]
Each: TypeAlias = T | list[T]

#: What no candidate can change: the folds, and the resources of the whole fit.
SHARED_BY_CANDIDATES = (
    *("preset", "candidates", "n_members", "early_stopping", "validation_split"),
    *("validation_fraction", "random_state", "warm_start", "max_time", "callbacks", "verbose"),
    *("engine", "n_threads", "n_jobs", "monotonic_cst", "offset_feature", "max_size"),
    "time_feature",
)
#: The settings that may be lists, and whether they have an entry for the output layer.
PER_LAYER = {"activation": 0, "dropout": 0, "penalty": 1, "weight_decay": 1, "norm_constraint": 1}


def _refit(name: str, value: Any) -> bool | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise invalid(name, value, "True, False, a share of the epochs in (0, 1), or 'auto'")


# fmt: off
@dataclass(eq=False, repr=False)
class MLPParameters:
    """Those of both MLPs."""

    hidden_layer_sizes: As[int | Sequence[int] | Auto, tuple[int, ...]] = parameter(
        "auto", read.sizes, """int, sequence of int or "auto"
        The units of each hidden layer; ``()`` is a linear model. ``"auto"`` is ``(64, 64, 64)``,
        and up to 256 wide for very many rows or outputs. Classic: ``(100,)``.""",
        opens="Network")
    activation: As[str | Sequence[str], str | list[str]] = parameter(
        "auto", read.one_or_list(read.one_of(*ACTIVATIONS)), """str or sequence of str
        For all hidden layers, or one for each: "relu" (classic), "leaky_relu", "elu", "selu",
        "gelu", "silu", "mish", "softplus", "tanh", "logistic", "softsign", "bent_identity", "sine",
        "radial_basis", "hard_limit" or "identity". "softsign" is Elliot's z/(1 + \\|z\\|), and
        "bent_identity" is (√(z² + 1) − 1)/2 + z. ``"auto"`` is "silu", or "tanh" for "lbfgs" and
        "lm".""")
    _: KW_ONLY
    preset: str = parameter(
        "tabular", read.one_of("tabular", "best", "classic"), """{"tabular", "best", "classic"}
        What ``"auto"`` stands for: values chosen from the data's size and kind, which may improve
        between releases; the same with many more candidates, and with ``max_time`` as many as that
        time allows; or scikit-learn's defaults. An explicit value always wins.""",
        opens="Candidates")
    candidates: As[Listed | Mapping[str, Sequence[Any]] | Auto | None, Any] = parameter(
        "auto", read.optional(read_candidates),
        """list of dicts, dict of lists, ParameterGrid, ParameterSampler, None or "auto"
        Configurations to compare on the same folds, each given as changes to the other parameters:
        a list such as ``[{}, {"dropout": 0.3}]``, a grid such as
        ``{"alpha": [1e-4, 1], "dropout": [0, 0.3]}``, or draws from `skmlp.search_space`. All are
        trained on the first folds, and those that improve the ensemble on the remaining ones.
        Out-of-fold predictions decide their weights. ``"auto"`` tries about 5 to 20, the most on
        small tables. None is one configuration, and so is ``"auto"`` where ``n_members`` is given.
        With ``n_members=1`` only the first is trained.""")

    weight_init: str = parameter("auto", read.one_of(*INITIALIZERS), """str
        "glorot_uniform" (classic), "he", "lecun", "glorot", "by_activation", or "data", which
        scales each unit on a sample of the rows. With m inputs and n units, the first is uniform
        within ±√(6/(m + n)), or ±√(2/(m + n)) under "logistic". The next three are normal, with
        exactly mean 0 and variance 2/m, 1/m and 2/(m + n), and with intercepts of 0. ``"auto"`` is
        typically "data".""",
        opens="Network")
    embedding: As[str | Several[Embedding | None], Each[Embedding | None]] = parameter(
        "auto", read.embedding,
        """{"periodic", "piecewise"}, Embedding, list of them, None or "auto"
        A learned embedding of the numeric columns. Members cycle through a list's entries.
        ``"auto"`` is piecewise-linear with up to 48 bins, and for every other member periodic
        too.""")
    input_scales: As[bool | InputScales | Auto, InputScales | None] = parameter(
        "auto", read.input_scales, """bool, InputScales or "auto"
        Learn a scale for each input of the first layer. ``"auto"`` is on, with a light L1 term.""")
    learn_slopes: As[bool | Auto, bool] = parameter("auto", check_flag, """bool or "auto"
        Let each hidden unit learn how nonlinear it is: z + a·(f(z) − z), with a starting at 1.
        ``"auto"`` is on.""")
    linear_path: As[bool | Auto, bool] = parameter("auto", check_flag, """bool or "auto"
        Add a linear model of the inputs to the outputs, beside the hidden layers. ``"auto"`` is off
        in the first candidate, and on in most of the others.""")
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = parameter(
        None, read.optional(read.directions), """array-like of int, dict or None
        1, -1 or 0 for each column of X, or a dict of those by column name. As such a column grows,
        the prediction (or the probability of the second class) then never falls, never rises, or
        is free. This holds by construction, for every input.""", opens="Columns and targets")
    offset_feature: str | int | None = parameter(
        None, read.optional(read.column), """str, int or None
        The name or position of a column that is added to the output before the inverse link, such
        as a log exposure or another model's logit. It is not an input.""")

    solver: As[str | Optimizer, Optimizer] = parameter("auto", read.solver, """str or Optimizer
        "adam" (classic), "adamw", "muon", "adamax", "adabelief", "padam", "adagrad", "adadelta",
        "rmsprop", "sgd", "rprop", "lbfgs", "lm", or an object from `skmlp.optimizers`. ``"auto"``
        is "adamw", or Adagrad for a bag of words. Some further candidates use "muon" or
        "lbfgs".""",
        opens="Optimizer")
    learning_rate: As[str | Schedule, str | Schedule | None] = parameter(
        "auto", read.learning_rate, """str or Schedule
        "constant" (classic), "invscaling", "adaptive", "cosine", or an object from
        `skmlp.schedules`. It applies to every first-order solver. ``"auto"`` is
        ``Cosine(hold=0.3)``, and constant in ``partial_fit``.""")
    learning_rate_init: As[float | Auto, float] = parameter(
        "auto", read.positive, """float or "auto"
        The learning rate, which the schedule multiplies. A value means what it does in scikit-learn
        and torch, unless you also give ``group_rates``. A small one raises ``max_iter="auto"`` up
        to four times. ``"auto"`` is typically equivalent to 0.005 for classification and 0.0125 for
        regression.""")
    group_rates: As[GroupRates | Auto | None, GroupRates | None] = parameter(
        "auto", read.optional_instance(GroupRates), """GroupRates, None or "auto"
        Factors on the learning rate for each kind of parameter. ``"auto"`` is typically
        ``GroupRates(embedding=0.3, output=0.25)``. If you give ``learning_rate_init``, the factor
        is 1 for all layers, and embeddings and input scales keep their automatic learning
        rates.""")
    power_t: float = parameter(0.5, check_real, """float
        ``"invscaling"`` divides the learning rate by (rows seen + 1) ** power_t.""")
    momentum: As[float | Auto, float] = parameter(
        "auto", read.probability, """float in [0, 1] or "auto"
        For SGD, where ``"auto"`` is 0.9, Muon (0.95) and RMSProp (0).""")
    nesterovs_momentum: As[bool | Auto, bool] = parameter("auto", check_flag, """bool or "auto"
        For SGD. ``"auto"`` is on unless there is dampening.""")
    beta_1: float = parameter(0.9, read.share, """float in [0, 1)
        The decay of the gradient's running mean, in the Adam family.""")
    beta_2: As[float | Auto, float] = parameter("auto", read.share, """float in [0, 1) or "auto"
        The decay of its running square. ``"auto"`` is typically 0.95. Classic: 0.999.""")
    epsilon: float = parameter(1e-8, read.positive, """float
        Keeps the adaptive solvers from dividing by zero.""")
    batch_size: int | str = parameter(
        "auto", read.batch_size, """int, "full", "proportional" or "auto"
        Rows per batch. ``"proportional"`` is a hundredth of the rows, within 32 to 128, as in
        EasyML. ``"auto"`` is about a sixth of the rows, within 32 and 256, and up to 1,024 beyond
        200,000 rows. Classic: 200.""")
    accumulate: int = parameter(1, check_integer, """int
        Batches per update; k batches of B rows equal one of kB. It stands for MyCaffe's
        ``iter_size`` and TMVA's replicas, with the gradients averaged and not summed.""")
    shuffle: bool = parameter(True, check_flag, """bool
        Whether each epoch takes the rows in a new order.""")
    flat_spot: float = parameter(0.0, check_real, """float
        Added to the derivative of logistic hidden units, so that saturated ones keep learning
        (Fahlman 1988; Encog uses 0.1). That is not the true gradient, which "lbfgs" and "lm"
        need.""")

    alpha: As[float | Auto, float] = parameter("auto", check_real, """float or "auto"
        Adds ½·alpha·‖weights‖², divided by the summed sample weight of one update. ``"auto"`` is 0,
        except for a classifier under "lbfgs" or "lm". Classic: 1e-4, but 0 with AdamW.""",
        opens="Regularisation")
    penalty: As[Several[Penalty | None] | Auto, Each[Penalty | None]] = parameter(
        "auto", read.one_or_list(read.optional_instance(Penalty)),
        """Penalty, sequence of them, None or "auto"
        L1 and L2 terms, for all layers or one for each hidden layer and the output layer. An
        embedding's output weights count as part of the first layer, here and in ``weight_decay``.
        ``"auto"`` is an L1 term of 0.001/√rows on the first layer. Classic: None.""")
    weight_decay: As[Several[float] | Auto, Each[float]] = parameter(
        "auto", read.one_or_list(check_real), """float, sequence of float or "auto"
        Decoupled decay of the weight matrices, for all layers or one for each. ``"auto"`` is
        typically 0.03. Classic: 0, but 0.01 with AdamW.""")
    dropout: As[Several[float | Dropout | None] | Auto, Each[Dropout]] = parameter(
        "auto", read.one_or_list(read.dropout), """float, Dropout, sequence of them or "auto"
        On the values of all hidden layers, or one for each. ``"auto"`` is 0.05 for classification
        and 0 for regression, and more in further candidates. Classic: 0.""")
    input_dropout: As[float | Dropout | Auto | None, Dropout] = parameter(
        "auto", read.dropout, """float, Dropout or "auto"
        On the inputs of the first layer. ``"auto"`` is typically 0, and more in further candidates.
        Classic: 0.""")
    token_dropout: As[float | Auto, float] = parameter(
        "auto", partial(check_real, high=1, ends="[]"), """float in [0, 1] or "auto"
        On the tokens of text and tags. 1 removes all embedding tables, including those of ids.
        ``"auto"`` is 0 for short texts, and up to 0.2 for long ones, or 0.5 in regression.""")
    regularization_schedule: As[str | Schedule, Schedule | None] = parameter(
        "auto", read.strength, """"constant", "cosine", Schedule or "auto"
        A factor of at most 1 on the dropout rates and the decoupled decay. ``"auto"`` is a cosine
        that holds for half of the run.""")
    weight_averaging: As[float | Auto, float] = parameter(
        "auto", read.share, """float in [0, 1) or "auto"
        Validate and keep a moving average of the weights, over about this share of the epochs so
        far. After epoch n it moves min(1, 1/(share·n)) of the way to the weights. ``"auto"`` is
        0.15. Classic: 0, which is off.""")
    norm_constraint: As[Several[NormConstraint | None], Each[NormConstraint | None]] = parameter(
        None, read.one_or_list(read.optional_instance(NormConstraint)),
        """NormConstraint, sequence of them or None
        Limits on each unit's incoming weights, for all layers or one for each.""")
    clip_value: float | None = parameter(None, read.optional(read.positive), """float or None
        Clip each entry of the gradient to this magnitude.""")
    clip_norm: As[float | Auto | None, float | None] = parameter(
        "auto", read.optional(read.positive), """float, None or "auto"
        Then scale the whole gradient down to this Euclidean norm. ``"auto"`` is None, except for
        solvers such as SGD that do not normalise their steps. Classic: None.""")

    max_iter: As[int | Auto, int] = parameter("auto", read.count, """int or "auto"
        Epochs, or iterations of L-BFGS and Levenberg-Marquardt; 0 only initialises. ``"auto"`` is
        typically 20 to 100 epochs, the most on tables of about a thousand rows. Classic: 200.""",
        opens="Length and validation")
    max_time: float | None = parameter(None, read.optional(read.positive), """float or None
        Seconds for the whole fit, shared among members and attempts, whose schedules shorten to
        fit. At most about a third goes to tokenizing text, which is truncated if need be. Training
        gets at least a third, even if preprocessing has overrun.""")
    max_fun: int = parameter(15000, check_integer, """int
        The most evaluations of the loss by L-BFGS.""")
    tol: As[float | Auto, float] = parameter("auto", check_real, """float or "auto"
        The least gain in loss or score that counts as an improvement. ``"auto"`` is 0, or tiny for
        "lbfgs" and "lm". Classic: 1e-4.""")
    n_iter_no_change: As[float | Auto, float] = parameter(
        "auto", read.patience, """int, inf or "auto"
        Stop after more than this many epochs without an improvement. ``"auto"`` is an eighth to a
        quarter of ``max_iter``. Classic: 10.""")
    overshoot: As[float | Auto, float] = parameter("auto", check_real, """float or "auto"
        Keep the weights of an epoch up to this share later than the one with the best validation
        score, unless the score has by then fallen by a fifth of its size. Averaging undoes some
        overfitting, so an ensemble's best epoch comes later than its members'. ``"auto"`` is 0.7
        among several candidates, and else 0.""")
    early_stopping: As[bool | Auto, bool] = parameter("auto", check_flag, """bool or "auto"
        Validate during training, and keep the best epoch. ``"auto"`` is on, unless there are too
        few rows to hold any out. Classic: only if ``X_val`` or ``validation_split`` is given.""")
    validation_fraction: float = parameter(0.1, read.share, """float in [0, 1)
        The share of the rows that a single member, or ``validation_split="last"``, holds out. With
        another value than the default, ``n_members="auto"`` is the number of folds of about that
        size: 5 for 0.2. If there is none from 2 to 20, it is one member, with a warning.""")
    validation_split: Any = parameter(
        None, read.optional(read.split), """splitter, int, list of index pairs, "last" or None
        Each split gets a member. With another ``n_members``, or a splitter that cannot count its
        splits without the data, members take the last ones, cycling if there are too few.
        ``"last"`` holds out the final rows, for data in time order.""")
    validation_interval: As[int | Auto, int] = parameter("auto", check_integer, """int or "auto"
        Validate every this many epochs, and after the last. ``"auto"`` is typically 1 to 4.
        Classic: 1.""")
    scoring: Any = parameter(
        "auto", read.optional(read.scoring), """"loss", str, callable, None or "auto"
        The validation score: minus the loss, a scikit-learn scorer, or with None the estimator's
        ``score`` (classic). ``"auto"`` is "loss".""")
    refit: As[bool | float | Auto, bool | float] = parameter(
        "auto", _refit, """bool, float in (0, 1) or "auto"
        Once validation has chosen the number of epochs, train each member of the model again on all
        rows. A float goes on from its weights for that share of the epochs, at 0.4 times the
        learning rate. ``"auto"`` is 0.2 for several candidates on automatic folds, True with a
        ``time_feature``, and else False.""")
    calibration: As[bool | Auto, bool] = parameter("auto", check_flag, """bool or "auto"
        Correct the last layer after training. Under a log link, or the squared error on a skewed
        target, predictions then add up to the observed total, and quantiles cover their share of
        the rows. ``"auto"`` is on. Classic: False.""")
    n_init: int = parameter(1, check_integer, """int
        Attempts from fresh weights, per member. The best epoch of the best attempt is kept.""")
    n_members: As[int | Auto, int] = parameter("auto", check_integer, """int or "auto"
        The networks of each candidate, each validated on its own fold. ``"auto"`` is 3 to 5, fewer
        on larger tables, and up to 8 with ``candidates=None`` or ``preset="best"``. Classic: 1.""")
    max_size: As[float | Auto | None, float | None] = parameter(
        "auto", read.optional(read.positive), """float, None or "auto"
        Limit the model to this many times the weights of the first candidate, by keeping fewer
        candidates. One is always kept. With automatic candidates under ``preset="tabular"``,
        ``"auto"`` allows twice the weights of ``candidates=None``, or 1.5 times under 500 rows.
        Otherwise it is None.""",
        opens="Candidates")

    preprocessor: Any = parameter(
        "auto", read.preprocessor, """"tabular", "standard", "minmax", transformer, None or "auto"
        Fitted on X inside ``fit``. A transformer is cloned. ``"auto"`` is "tabular". Classic:
        None.""",
        opens="Columns and targets")
    categorical_features: Any = parameter(
        "from_dtype", read.on_use, """"from_dtype", array-like of str, int or bool, or None
        The columns that the tabular preprocessor takes as categories, besides text.""")
    text_features: Any = parameter(
        "auto", read.on_use, """array-like of str, int or bool, None or "auto"
        The columns that it tokenizes, into words or character n-grams. ``"auto"`` finds them by
        their content. Classic: None.""")
    time_feature: str | int | None = parameter(None, read.on_use, """str, int or None
        The name or position of a date or number column, along which predictions will lie in the
        future. Validation rows then come after their training rows, target encoding uses only the
        past, and the networks are refitted to include the latest rows. A regressor extrapolates the
        trend.""")
    generated_features: Any = parameter(
        "auto", read.generated_features, """str, list of str, None or "auto"
        Kinds of features to generate from each member's training rows; see
        `skmlp.preprocessing.TabularPreprocessor`. With ``"auto"`` only some candidates have
        them.""")

    callbacks: As[Sequence[Callback] | None, list[Callback]] = parameter(
        None, read.callbacks, """list of Callback or None
        See `skmlp.callbacks`.""", opens="Running")
    verbose: As[bool | int | Auto, int | str] = parameter(
        "auto", read.verbosity, """bool, int or "auto"
        Show one progress bar for the fit. In a log file that is a line every ten seconds, or with 2
        or more a line for each epoch. ``"auto"`` shows it only in a terminal or notebook, once
        ``fit`` has taken two seconds, and erases it at the end. Classic: False.""")
    warm_start: bool = parameter(False, check_flag, """bool
        Let ``fit`` keep the weights, transformers and optimizer state of the last call. It restarts
        the schedule, the patience and the best score.""")
    random_state: int | np.random.RandomState | None = parameter(
        None, read.optional(read.random_state), """int, RandomState instance or None
        Seeds the weights, splits, shuffles and dropout.""")
    dtype: As[Any, np.dtype] = parameter("auto", read.dtype, """{"float32", "float64", "auto"}
        The type of the network's numbers. ``"auto"`` is float32, or float64 for "lbfgs" and "lm".
        Classic: float32 for float32 input, else float64.""")
    precision: str = parameter(
        "auto", read.one_of("full", "bfloat16"), """{"auto", "full", "bfloat16"}
        The inputs of the hidden layers' matrix products in training. Weights, sums and predictions
        stay in ``dtype``. ``"auto"`` is bfloat16 above 400 rows on a processor where that is
        faster, if the tabular preprocessor scales the inputs. Classic: "full".""")
    engine: str = parameter(
        "auto", read.on_use, """{"auto", "native", "numpy", "torch", "cuda", "cuda:<n>"}
        ``"auto"`` is the compiled engine if it is installed, else NumPy.""")
    n_threads: int | None = parameter(None, read.optional(read.count_or_all), """int or None
        Threads inside one fit or prediction. None or -1 means the cores available, within
        ``OMP_NUM_THREADS``; ``threadpool_limits`` always applies. Results do not depend on it.""")
    n_jobs: int | None = parameter(None, read.optional(read.n_jobs), """int or None
        joblib workers across members and attempts.""")


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierParameters:
    """Those of every classifier."""

    class_weight: str | Several[Mapping[Any, float]] | None = parameter(
        None, read.optional(read.class_weight),
        """"balanced", "effective", dict, list of dicts or None
        Weights of the classes in the training and the validation loss. For multilabel targets a
        list has a dict ``{0: ..., 1: ...}`` for each label, and a dict weights the positive rows of
        the labels that it names. With n the summed weight of a class, N the total and K the number
        of classes, ``"balanced"`` is N/(K·n). ``"effective"`` is a little milder: (1 − β)/(1 − βⁿ)
        with β = 1 − 1/N, counted in rows and scaled to a mean of 1 (Cui et al. 2019). Both take
        each of several labels as a binary problem, and are fixed by the first ``partial_fit``.""")


@dataclass(eq=False, repr=False, kw_only=True)
class RegressorParameters:
    """Those of every regressor."""

    loss: As[str | Loss, Loss] = parameter("squared_error", read.loss, """str or Loss
        "squared_error", "absolute_error", "huber", "poisson", "gamma", or an object from
        `skmlp.losses`.""")
    target_transformer: Any = parameter("auto", read.target_transformer,
        """"tabular", "standard", "minmax", "mean", transformer, None or "auto"
        Fitted on y inside ``fit``. Predictions are in y's own units; the loss and ``tol`` in the
        transformed ones. ``"auto"`` is ``"tabular"``: ``"standard"``, or under a log link
        ``"mean"``, after leaving out missing-value codes such as 999 or -9999 that lie far from the
        other targets. Classic: None.""", opens="Columns and targets")
# fmt: on


class MLPSettings(Frozen, MLPParameters, ClassifierParameters, RegressorParameters):
    """The settings of one fit of an MLP."""
