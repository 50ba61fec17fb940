"""The parts of the estimators' docstrings that several of them share."""

from collections.abc import Callable
from inspect import cleandoc
from textwrap import fill as wrap

from skmlp._params.declare import documentation, groups

#: The parameters that are listed first. An estimator has one of ``loss`` and ``class_weight``.
_MOST_NEEDED = (
    *("preset", "max_time", "n_members", "max_weights", "categorical_features", "time_feature"),
    *("loss", "class_weight", "random_state", "verbose"),
)
_HEADING = "Parameters\n----------\n"
CLASSIFIER = """\
classes_ : ndarray of shape (n_classes,)
    The labels; for multilabel targets, the column numbers.
class_weight_ : ndarray of shape (n_classes,) or (2, n_labels), or None
    The class weights in force.
"""
REGRESSOR = """\
target_transformer_ : transformer or None
    The fitted target transformer.
quantiles_ : ndarray of shape (n_quantiles,)
    The levels of a quantile loss, in rising order.
"""
LAYERED = """\
coefs_, intercepts_ : list of ndarray
    The weights, of shapes (fan_in, fan_out) and (fan_out,). ``coefs_[0]`` has a row for each
    input after preprocessing and embedding. Write into them or rebind them, and the next
    ``predict`` or ``partial_fit`` uses that. Like the figures below, they are the first member's.
members_ : list of estimators
    A single-member estimator for each network.
member_weights_ : ndarray of shape (n_members,)
    Their weights in the mean, which add up to 1.
candidates_ : dict
    Columns ``params``, ``validation_score``, ``weight`` and ``fit_time``, with a row for every
    candidate. Those of weight zero have no members. The score of one that was dropped early is an
    estimate: the leading candidate's score, minus the difference between the two on the folds that
    both were trained on.
oob_prediction_, oob_decision_function_ : ndarray
    For each training row, the regressor's prediction or the classifier's probabilities, by networks
    and encoders that were not fitted on it. NaN for a row that was never held out.
oob_score_ : float
    What ``scoring`` says of those, or of ``X_val``; greater is better. ``partial_fit`` and
    ``warm_start`` remove it, and the out-of-fold predictions.
history_ : dict of lists
    A row for each epoch of each attempt of each of ``members_``, ready for ``pandas.DataFrame``.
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
    The best of them. With ``overshoot``, the weights that are kept may have scored less.
t_ : int
    The rows seen in training.
n_layers_ : int
    The hidden layers, plus the input and the output.
"""
EVOLVED = """\
graph_ : dict
    A copy of the graph. Its nodes are the preprocessed inputs, the hidden nodes in evaluation
    order, and the outputs. ``"names"``, ``"kinds"`` and ``"biases"`` have an entry for each node,
    and ``"sources"``, ``"targets"`` and ``"weights"`` one for each edge. ``"activation"`` is that
    of the hidden nodes. A node's value is its bias plus the weighted sum of its sources. The
    outputs come before the inverse link, and before ``target_transformer_`` is undone.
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
"""
_COMMON = """\
n_outputs_ : int
    The number of outputs.
out_activation_ : str
    "softmax", "logistic", "identity" or "exp".
preprocessor_ : transformer or None
    The fitted preprocessor.
resolved_params_ : dict
    The parameters with every ``"auto"`` and the seed filled in. Passing them to the constructor
    repeats the fit, in the same release of skmlp.
engine_ : str
    The engine that trained the model.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share of the variation in the predictions. They add up to 1.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of str
    Their names, if they were all strings.
feature_kinds_ : ndarray of str
    How each column was read: "number", "category", "date", "text", "tags", "vector" or
    "ignored". Absent with a preprocessor of your own."""


def filled(*attributes: str) -> Callable[[type], type]:
    """Put a class's declared parameters, and these attributes, into its docstring."""

    def fill(kind: type) -> type:
        grouped = groups(kind, _MOST_NEEDED)
        # numpydoc has no headings inside a section, so a list before it names the groups.
        overview = "\n".join(
            wrap(f"- {title}: ``{'``, ``'.join(names)}``.", 92, subsequent_indent="  ")
            for title, names in grouped.items()
        )
        entries = [documentation(kind, name) for names in grouped.values() for name in names]
        section = f"{overview}\n\n{_HEADING}" + "\n".join(entries)
        text = cleandoc(kind.__doc__ or "").replace(_HEADING + "{parameters}", section)
        kind.__doc__ = text.replace("{attributes}", "".join(attributes) + _COMMON)
        return kind

    return fill
