"""The parameters of a candidate that is trained further, by a warm start or ``partial_fit``."""

from sklearn.base import BaseEstimator

from skmlp._base.checks import is_word
from skmlp._model.predictor import Candidate, Predictor
from skmlp._params.declare import Params, declarations
from skmlp._params.resolve import CandidateParams, automatic_among, candidate_params

#: What a fitted model cannot change.
ARCHITECTURE = (
    *("hidden_layer_sizes", "activation", "embedding", "input_scales", "learn_slopes"),
    *("n_members", "preprocessor", "categorical_features", "target_transformer", "dtype"),
    *("generated_features", "linear_path", "monotonic_cst", "offset_feature"),
    *("text_features", "time_feature"),
)


def continued_params(
    estimator: BaseEstimator, model: Predictor, candidate: Candidate, *, incremental: bool
) -> CandidateParams:
    """Its ``"auto"`` keeps the earlier architecture, and in a stream nearly all else too."""
    earlier, declared = model.params_of(candidate), declarations(estimator.__class__)
    kept = _kept_by_stream(estimator, model, earlier) if incremental else set()
    changes = dict(candidate.proposed)
    given = {name: getattr(estimator, name) for name in declared}
    if candidate.listed:
        given |= changes
    else:
        changes = {name: value for name, value in changes.items() if name not in kept}
        if incremental:
            changes.pop("learning_rate_init", None)
    inherited = automatic_among(given, declared) & {*ARCHITECTURE, *kept} & earlier.keys()
    pinned = {name: earlier[name] for name in inherited}
    return candidate_params(estimator, changes, listed=candidate.listed, pinned=pinned)


def _kept_by_stream(estimator: BaseEstimator, model: Predictor, earlier: Params) -> set[str]:
    """The ``"auto"`` values that ``partial_fit`` takes from the call before it."""
    if not (is_word(estimator.solver, "auto") or estimator.solver == earlier["solver"]):
        return set()
    # A rate that was chosen as the peak of a schedule is too high to hold constant.
    thawed = {"early_stopping"} | (set() if model.streamed else {"learning_rate_init"})
    declared = declarations(estimator.__class__)
    return {name for name in declared if is_word(declared[name].default, "auto")} - thawed


def refuse_changed_architecture(params: CandidateParams, earlier: Params) -> None:
    """Raise if the user has changed what the fitted weights depend on."""
    for name in ARCHITECTURE:
        if name in params.automatic or name not in earlier:
            continue
        if name == "input_scales":  # Their penalties may change, but not their presence.
            same = bool(params.written[name]) == bool(earlier[name])
        else:
            same = params.equals(name, earlier[name])
        if not same:
            raise ValueError(
                f"{name} changed from {earlier[name]!r} to {params.written[name]!r}, so "
                "training cannot continue from the fitted weights. Restore it, or call "
                "fit with warm_start=False."
            )
