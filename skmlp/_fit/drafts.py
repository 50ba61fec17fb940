"""One candidate from its parameters to its settings, with the encoded rows that settle them."""

from dataclasses import dataclass, field, replace

from skmlp._data import inputs, shards
from skmlp._fit import streaming
from skmlp._fit.context import FitContext
from skmlp._fit.encoding import Encoding
from skmlp._fit.profiling import profile_of
from skmlp._fit.transforming import encode
from skmlp._model.predictor import Candidate
from skmlp._params.continuing import continued_params, refuse_changed_architecture
from skmlp._params.declare import Params
from skmlp._params.fields import MLPSettings
from skmlp._params.profile import DataProfile
from skmlp._params.resolve import CandidateParams, comparable, without_conflicts
from skmlp.losses import Tweedie

#: Candidates that agree on these, and on the loss's domain, share an encoding.
_OF_ENCODING = (
    *("preprocessor", "categorical_features", "text_features"),
    *("target_transformer", "class_weight", "dtype"),
)


@dataclass(frozen=True, eq=False)
class Draft:
    """A candidate whose rows are encoded. Until it is `resolved`, some parameters are open."""

    name: str  # among the fit's decisions
    params: CandidateParams
    fixed: Params  # the checked values that did not depend on the data
    encoding: Encoding
    profile: DataProfile
    start: Candidate | None  # if it is trained further
    usual: Params = field(default_factory=dict)  # what the defaults make of the fixed values


def draft_candidate(
    context: FitContext,
    name: str,
    params: CandidateParams,
    *,
    others: list[Draft] | None = None,
    start: Candidate | None = None,
) -> Draft:
    """Encode the rows for a candidate, unless one of some others has done so alike."""
    is_float32 = inputs.is_float32(shards.local(context.inputs.training.X))
    values = context.decisions.settle(
        f"encoding parameters of {name}",
        lambda: context.defaults.before_data(params.checked, is_float32),
    )
    params = params.with_values(params.open_among(values))
    settings, key = params.settings, _encoding_key(params.checked)
    context.call.collective.require_same("the dtype, which follows X's", settings.dtype.name)
    if twin := next((other for other in others or () if _encoding_key(other.fixed) == key), None):
        encoding, profile = twin.encoding, twin.profile
    else:
        encoding = encode(context, name, settings, start)
        profile = profile_of(encoding, settings, context.seed, context.call.incremental)
    target = encoding.target.under(settings.loss)
    encoding = replace(encoding, target=target)
    profile = replace(profile, n_outputs=target.n_raw_outputs)
    return Draft(name, params, params.checked, encoding, profile, start)


def draft_continued(context: FitContext, start: Candidate) -> Draft:
    """The same for a candidate of the model that is trained further."""
    call = context.call
    assert call.earlier
    params = continued_params(call.estimator, call.earlier, start, incremental=call.incremental)
    if call.incremental:
        start = streaming.updated(start, context.inputs.training)
    return draft_candidate(context, f"candidate {start.number}", params, start=start)


def resolved(context: FitContext, draft: Draft, *, can_split: bool = True) -> Draft:
    """Settle the open parameters, and switch off those that cannot take effect."""
    params, profile, defaults = (
        draft.params,
        replace(draft.profile, can_split=can_split),
        context.defaults,
    )
    rules = defaults.of_mlp if isinstance(params.settings, MLPSettings) else defaults.of_evolved
    today = rules(draft.fixed, profile)
    name = f"parameters of {draft.name}" + ("" if can_split else ", without folds")
    usual = today | context.decisions.settle(name, lambda: today)  # A later release may add some.
    params = params.with_values(params.open_among(usual))
    params = without_conflicts(params, usual, profile, continuing=draft.start is not None)
    if draft.start and context.call.earlier:
        refuse_changed_architecture(params, context.call.earlier.params_of(draft.start))
    return replace(draft, params=params, profile=profile, usual=usual)


def _encoding_key(values: Params) -> list[object]:
    loss = values.get("loss")
    domain = loss if isinstance(loss, Tweedie) else getattr(loss, "link", None)
    return comparable([domain, *(values.get(name) for name in _OF_ENCODING)])
