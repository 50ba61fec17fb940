"""The docstrings of the two evolved estimators."""

_METHOD = """\
Each generation mutates the surviving graphs, trains every individual by gradient descent, and
keeps those with the lowest held-out loss. The last generation trains the winner alone, for longer.
The result is one small acyclic graph with skip connections.
"""

_PARAMETERS = """\
max_weights : int or "auto", default="auto"
    The most edges and biases that a graph may have. ``"auto"`` is a tenth of the weights of one
    hidden layer of 100 units, or fewer if the table is very wide or has few rows.
size_penalty : float or "auto", default="auto"
    Selection ranks by loss · (1 + size_penalty · weights). Raise it for a smaller graph that
    reads fewer inputs.
activation : str, default="silu"
    Of the hidden nodes: any one that `MLPRegressor` takes. The outputs are linear.
population_size : int, default=12
    The individuals trained in each generation: the survivors and their children.
n_survivors : int, default=3
    How many of them are kept, to be the next generation's parents.
mutation_rate : float in [0, 1], default=0.2
    A child's mean number of mutations, for each weight of its parent. With 0 the graphs keep
    their first shapes.
mutation_odds : four floats, default=(0.15, 0.05, 0.65, 0.15)
    The odds of splitting an edge with a new node, deleting a node, adding an edge and deleting an
    edge. They add up to 1. At the size limit, edges are deleted to make room whatever the odds.
preheat_nodes, preheat_edges : int or "auto", default="auto"
    The hidden nodes and the edges of the first graphs, which are random. They get more edges if
    that is needed to put every node on a path from an input to an output. With both 0, the search
    starts from a graph with no edge.
preheat_depth : int, default=4
    The layers of the first graphs, counting the inputs and the outputs.
n_updates : int or "auto", default="auto"
    The gradient updates of each individual in each generation.
polish : int, default=20
    The last generation gives the winner this many times ``n_updates``. 0 skips the polish.
refit : bool, default=False
    End the polish by training on all rows of X, the held-out ones included. The validation scores
    are those from before. ``X_val`` is never trained on.
solver : str or Optimizer, default="auto"
    As for `MLPRegressor`, except "lbfgs" and "lm". ``"auto"`` is AdamW. Its state starts afresh in
    each generation.
learning_rate : "cosine", "constant" or Schedule, default="cosine"
    It runs its whole course within each generation. Its epoch is the generation.
learning_rate_init : float or "auto", default="auto"
    The rate that the schedule multiplies. ``"auto"`` suits the solver.
momentum, nesterovs_momentum, beta_1, beta_2, epsilon
    The solver's settings, as for `MLPRegressor`.
batch_size : int, "full", "proportional" or "auto", default="auto"
    Rows per update.
weight_decay : float or "auto", default="auto"
    The first individuals' decoupled decay of their edges. A child changes its parent's by a random
    factor, so selection tunes it, within 16 times this value either way.
penalty : Penalty, None or "auto", default="auto"
    L1 and L2 terms. ``"auto"`` is a light L1 term, which lets idle edges fade.
clip_norm : float, None or "auto", default="auto"
    Scale each gradient down to this Euclidean norm.
max_iter : int or "auto", default="auto"
    Generations, the polish among them; 0 only initialises.
max_time : float or None, default=None
    Seconds for the whole fit. Generations shorten to fit, and time is left for the polish.
n_iter_no_change : int or inf, default=20
    Go on to the polish after more than this many generations without a new winner.
early_stopping : bool or "auto", default="auto"
    Whether to hold rows out. Without them, selection is by the training loss. ``"auto"`` does
    unless there are very few rows.
validation_fraction : float in [0, 1), default=0.2
    The share of the rows to hold out.
validation_split : splitter, int, list of index pairs, "last" or None, default=None
    A splitter's last split is used. ``"last"`` holds out the final rows, for data in time order.
preprocessor : "tabular", "standard", "minmax", transformer, None or "auto", default="auto"
    Fitted on X inside ``fit``. A transformer is cloned.
categorical_features : "from_dtype", array-like of str, int or bool, or None, default="from_dtype"
    The columns that the tabular preprocessor takes as categories, besides text.
callbacks : list of Callback or None, default=None
    See `skmlp.callbacks`. An epoch is a generation, and the weights are those of the winner so far;
    during ``on_gradient`` and ``on_update``, those of the individual in training.
verbose : bool or int, default=False
    Show a progress bar.
warm_start : bool, default=False
    Let ``fit`` keep the transformers, and evolve further from the fitted graph.
random_state : int, RandomState instance or None, default=None
    Seeds the split, the first graphs, the mutations and the batches.
dtype : {"float32", "float64", "auto"}, default="auto"
    The network's precision.
engine : {"auto", "native", "numpy"}, default="auto"
    ``"auto"`` is the compiled engine if it is installed. NumPy is far slower on graphs.
n_threads : int or None, default=None
    Threads, which take whole individuals. None or -1 means the cores available, within
    ``OMP_NUM_THREADS``. Results do not depend on it.
"""

_ATTRIBUTES = """\
graph_ : dict
    A copy of the graph. Its nodes are the preprocessed inputs, the hidden nodes in evaluation
    order, and the outputs. ``"names"``, ``"kinds"`` and ``"biases"`` have an entry for each node,
    and ``"sources"``, ``"targets"`` and ``"weights"`` one for each edge. ``"activation"`` is that
    of the hidden nodes.
n_weights_ : int
    Its edges, plus the biases of its hidden and output nodes.
used_inputs_ : ndarray of int
    The input nodes that it reads: columns of the preprocessor's output.
support_ : ndarray of bool, of shape (n_features_in_,)
    The columns of X that it reads. It needs a built-in preprocessor, or none.
history_ : dict of lists
    A row for each generation, ready for ``pandas.DataFrame``. ``loss``, ``validation_score``,
    ``n_weights``, ``n_hidden`` and ``n_inputs`` describe the winner so far. ``generation_best`` and
    ``generation_median`` are the losses by which that generation was ranked.
n_iter_ : int
    The generations of the last call.
best_iter_ : int
    The generation that made the winner.
stop_reason_ : str
    "max_iter", "no_improvement", "diverged", "max_time", "cancelled", or a callback's reason.
loss_, loss_curve_, best_loss_, validation_scores_, best_validation_score_
    As for `MLPRegressor`, of the winner so far. Its score is minus its held-out loss.
t_ : int
    The rows seen in training, by all individuals together.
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

CLASSIFIER = f"""A classifier whose sparse network is found by evolution.

{_METHOD}
Parameters
----------
{_PARAMETERS}\
class_weight : "balanced", "effective", dict, list of dicts or None, default=None
    As for `MLPClassifier`.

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
>>> from skmlp import EvolvedClassifier
>>> X, y = load_wine(return_X_y=True)
>>> model = EvolvedClassifier(max_weights=30, random_state=0).fit(X, y)
>>> model.predict(X[[0, -1]]), model.n_weights_ <= 30
(array([0, 2]), True)
"""

REGRESSOR = f"""A regressor whose sparse network is found by evolution.

{_METHOD}
Parameters
----------
{_PARAMETERS}\
loss : str or Loss, default="squared_error"
    As for `MLPRegressor`.
target_transformer : "standard", "minmax", "mean", transformer, None or "auto", default="auto"
    As for `MLPRegressor`.

Attributes
----------
target_transformer_ : transformer or None
    The fitted target transformer.
quantiles_ : ndarray of shape (n_quantiles,)
    The levels of a quantile loss, in rising order.
{_ATTRIBUTES}
Examples
--------
>>> from sklearn.datasets import make_friedman1
>>> from skmlp import EvolvedRegressor
>>> X, y = make_friedman1(200, random_state=0)
>>> EvolvedRegressor(random_state=0).fit(X, y).support_[:5]
array([ True,  True,  True,  True,  True])
"""
