"""The docstrings of the two MLPs, which share nearly all their parameters and attributes."""

_PARAMETERS = """\
hidden_layer_sizes : int, sequence of int or "auto", default="auto"
    The units of each hidden layer; ``()`` is a linear model. Classic: ``(100,)``.
activation : str or sequence of str, default="auto"
    For all hidden layers, or one for each: "relu" (classic), "leaky_relu", "elu", "selu", "gelu",
    "silu", "mish", "softplus", "tanh", "logistic", "softsign", "bent_identity", "sine",
    "radial_basis", "hard_limit" or "identity".
preset : {"tabular", "classic"}, default="tabular"
    What ``"auto"`` stands for: a recipe chosen from the data's size and kind, which may improve
    between releases, or scikit-learn's defaults. An explicit value always wins.
weight_init : str, default="auto"
    "glorot_uniform" (classic), "he", "lecun", "glorot", "by_activation", or "data", which scales
    each unit on a sample of the rows.
embedding : {"periodic", "piecewise"}, Embedding, list of them, None or "auto", default="auto"
    A learned embedding of the numeric columns. Members take a list's entries in turn.
input_scales : bool, InputScales or "auto", default="auto"
    Learn a factor on each input of the first layer.
learn_slopes : bool or "auto", default="auto"
    Let each hidden unit learn how far to bend: z + a·(f(z) − z), with a starting at 1.
solver : str or Optimizer, default="auto"
    "adam" (classic), "adamw", "adamax", "adabelief", "padam", "adagrad", "adadelta", "rmsprop",
    "sgd", "rprop", "lbfgs", "lm", or an object from `skmlp.optimizers`.
learning_rate : str or Schedule, default="auto"
    "constant" (classic), "invscaling", "adaptive", "cosine", or an object from `skmlp.schedules`.
    It applies to every first-order solver.
learning_rate_init : float or "auto", default="auto"
    The rate that the schedule multiplies. ``"auto"`` suits the solver.
group_rates : GroupRates, None or "auto", default="auto"
    Factors on the rate for each kind of parameter.
power_t : float, default=0.5
    ``"invscaling"`` divides the rate by (rows seen + 1) ** power_t.
momentum : float in [0, 1] or "auto", default="auto"
    For SGD, where ``"auto"`` is 0.9, and RMSProp, where it is 0.
nesterovs_momentum : bool or "auto", default="auto"
    For SGD. ``"auto"`` is on unless there is dampening.
beta_1 : float in [0, 1), default=0.9
    The decay of the gradient's running mean, in the Adam family.
beta_2 : float in [0, 1) or "auto", default="auto"
    The decay of its running square. Classic: 0.999.
epsilon : float, default=1e-8
    Keeps the adaptive solvers from dividing by zero.
batch_size : int, "full", "proportional" or "auto", default="auto"
    Rows per batch. ``"proportional"`` is a hundredth of the rows, within 32 to 128. Classic: 200.
accumulate : int, default=1
    Batches per update; k batches of B rows equal one of kB.
shuffle : bool, default=True
    Whether each epoch takes the rows in a new order.
flat_spot : float, default=0.0
    Added to the derivative of logistic hidden units, so that saturated ones keep learning.
alpha : float or "auto", default="auto"
    Adds ½·alpha·‖weights‖², divided by the summed sample weight of one update. Classic: 1e-4,
    but 0 with AdamW.
penalty : Penalty, sequence of them, None or "auto", default="auto"
    L1 and L2 terms, for all layers or one for each hidden layer and the output layer. The weights
    that mix an embedding count with the first layer, here and for the decay. Classic: None.
weight_decay : float, sequence of float or "auto", default="auto"
    Decoupled decay of the weight matrices, for all layers or one for each. Classic: 0, but 0.01
    with AdamW.
dropout : float, Dropout, sequence of them or "auto", default="auto"
    On the values of all hidden layers, or one for each. Classic: 0.
input_dropout : float, Dropout or "auto", default="auto"
    On the inputs of the first layer. Classic: 0.
regularization_schedule : "constant", "cosine", Schedule or "auto", default="auto"
    A factor of at most 1 on the dropout rates and the decoupled decay.
weight_averaging : float in [0, 1) or "auto", default="auto"
    Validate and keep a running mean of the weights, over about this share of the epochs so far.
    Classic: 0, which is off.
norm_constraint : NormConstraint, sequence of them or None, default=None
    Limits on each unit's incoming weights, for all layers or one for each.
clip_value : float or None, default=None
    Clip each entry of the gradient to this magnitude.
clip_norm : float, None or "auto", default="auto"
    Then scale the whole gradient down to this Euclidean norm. Classic: None.
max_iter : int or "auto", default="auto"
    Epochs, or iterations of L-BFGS and Levenberg-Marquardt; 0 only initialises. Classic: 200.
max_time : float or None, default=None
    Seconds for the whole fit, shared among members and attempts, whose schedules shorten to fit.
max_fun : int, default=15000
    The most evaluations of the loss by L-BFGS.
tol : float or "auto", default="auto"
    The least gain in loss or score that counts as an improvement. Classic: 1e-4.
n_iter_no_change : int, inf or "auto", default="auto"
    Stop after more than this many epochs without one. Classic: 10.
early_stopping : bool or "auto", default="auto"
    Validate during training, and keep the best epoch. Classic: only if ``X_val`` or
    ``validation_split`` is given.
validation_fraction : float in [0, 1), default=0.1
    The share of the rows that a single member, or ``validation_split="last"``, holds out.
validation_split : splitter, int, list of index pairs, "last" or None, default=None
    Members take the last splits, cycling if there are too few. ``"last"`` holds out the final
    rows, for data in time order.
validation_interval : int or "auto", default="auto"
    Validate every this many epochs, and after the last. Classic: 1.
scoring : "loss", str, callable, None or "auto", default="auto"
    The validation score: minus the loss, a scikit-learn scorer, or with None the estimator's
    ``score`` (classic).
refit : bool or "auto", default="auto"
    Once validation has chosen the number of epochs, train each member again on all rows.
calibration : bool or "auto", default="auto"
    Correct the last layer after training. Under a log link, predictions then add up to the
    observed total, and quantiles cover their share of the rows. Classic: False.
n_init : int, default=1
    Attempts from fresh weights, per member. The best epoch of the best attempt is kept.
n_members : int or "auto", default="auto"
    Networks whose predictions are averaged, each validated on its own fold. Classic: 1.
preprocessor : "tabular", "standard", "minmax", transformer, None or "auto", default="auto"
    Fitted on X inside ``fit``. A transformer is cloned. Classic: None.
categorical_features : "from_dtype", array-like of str, int or bool, or None, default="from_dtype"
    The columns that the tabular preprocessor takes as categories, besides text.
callbacks : list of Callback or None, default=None
    See `skmlp.callbacks`.
verbose : bool or int, default=False
    Show one progress bar for the fit. In a log file that is a line every ten seconds, or with 2
    or more a line for each epoch.
warm_start : bool, default=False
    Let ``fit`` keep the weights, transformers and optimizer state of the last call. It restarts
    the schedule, the patience and the best score.
random_state : int, RandomState instance or None, default=None
    Seeds the weights, splits, shuffles and dropout.
dtype : {"float32", "float64", "auto"}, default="auto"
    The network's precision. Classic: float32 for float32 input, else float64.
engine : {"auto", "native", "numpy", "torch", "cuda", "cuda:<n>"}, default="auto"
    ``"auto"`` is the compiled engine if it is installed, else NumPy.
n_threads : int or None, default=None
    Threads inside one fit or prediction. None or -1 means the cores available, within
    ``OMP_NUM_THREADS``; ``threadpool_limits`` always applies. Results do not depend on it.
n_jobs : int or None, default=None
    joblib workers across members and attempts.
"""

_ATTRIBUTES = """\
coefs_, intercepts_ : list of ndarray
    The weights, of shapes (fan_in, fan_out) and (fan_out,). ``coefs_[0]`` has a row for each
    input after preprocessing and embedding. Write into them or rebind them, and the next
    ``predict`` or ``partial_fit`` uses that. Like the figures below, they are the first member's.
members_ : list of estimators
    A single-member estimator for each network.
history_ : dict of lists
    A row for each epoch of each attempt and member, ready for ``pandas.DataFrame``.
n_iter_ : int
    The epochs of the last call, in the attempt that was kept.
best_iter_ : int
    The epoch whose weights were kept, as ``history_`` numbers them.
stop_reason_ : str
    "max_iter", "no_improvement", "converged", "max_fun", "stalled", "diverged", "max_time",
    "cancelled", the reason that a callback gave, or from a `Trainer` "unfinished" or "skipped".
loss_ : float
    The last epoch's training loss.
loss_curve_ : list of float
    That of every epoch.
best_loss_ : float or None
    Its lowest value; None with early stopping.
validation_scores_ : list of float or None
    Each validation score, greater being better; None without early stopping.
best_validation_score_ : float or None
    The best of them.
t_ : int
    The rows seen in training.
n_layers_ : int
    The hidden layers, plus the input and the output.
n_outputs_ : int
    The number of outputs.
out_activation_ : str
    "softmax", "logistic", "identity" or "exp".
preprocessor_ : transformer or None
    The fitted preprocessor.
resolved_params_ : dict
    The parameters with every ``"auto"`` and the seed filled in. Passing them to the constructor
    repeats the fit.
engine_ : str
    The engine that trained the model.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of str
    Their names, if they were all strings.
"""

CLASSIFIER = f"""Multilayer perceptron for binary, multiclass and multilabel classification.

The tabular preset takes a raw table and chooses its own recipe. The classic preset is
scikit-learn's ``MLPClassifier``. A setting that cannot take effect gives a warning.

Parameters
----------
{_PARAMETERS}\
class_weight : "balanced", "effective", dict, list of dicts or None, default=None
    Weights of the classes in the training and the validation loss. For multilabel targets a list
    has a dict ``{{0: ..., 1: ...}}`` for each label, and a dict weights the positive rows of the
    labels that it names.

Attributes
----------
classes_ : ndarray of shape (n_classes,)
    The labels; for multilabel targets, the column numbers.
class_weight_ : ndarray of shape (n_classes,) or (2, n_labels), or None
    The class weights in force.
{_ATTRIBUTES}
Examples
--------
>>> from sklearn.datasets import load_wine
>>> from skmlp import MLPClassifier
>>> X, y = load_wine(return_X_y=True)
>>> MLPClassifier(random_state=0).fit(X, y).predict(X[[0, -1]])
array([0, 2])
"""

REGRESSOR = f"""Multilayer perceptron for regression of one or several targets.

The tabular preset takes a raw table and chooses its own recipe. The classic preset is
scikit-learn's ``MLPRegressor``. A setting that cannot take effect gives a warning.

Parameters
----------
{_PARAMETERS}\
loss : str or Loss, default="squared_error"
    "squared_error", "absolute_error", "huber", "poisson", "gamma", or an object from
    `skmlp.losses`.
target_transformer : "standard", "minmax", "mean", transformer, None or "auto", default="auto"
    Fitted on y inside ``fit``. Predictions are in y's own units; the loss and ``tol`` in the
    transformed ones. Tabular: standardised, with a few wild values cut; under a log link
    ``"mean"``. Classic: None.

Attributes
----------
target_transformer_ : transformer or None
    The fitted target transformer.
quantiles_ : ndarray of shape (n_quantiles,)
    The levels of a quantile loss, in rising order.
{_ATTRIBUTES}
Examples
--------
>>> from sklearn.datasets import load_diabetes
>>> from skmlp import MLPRegressor
>>> X, y = load_diabetes(return_X_y=True)
>>> MLPRegressor(random_state=0).fit(X, y).predict(X[:3]).shape
(3,)
"""
