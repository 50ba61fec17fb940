"""An estimator as versioned plain state, and back."""

import re
from dataclasses import replace
from typing import Any

import sklearn

from skmlp._base.plain import FORMAT_VERSION, upgraded
from skmlp._data.shared_encoding import Share, SharedEncoding
from skmlp._io import legacy  # noqa: F401  It registers the migrations.
from skmlp._io.schema import from_plain, to_plain
from skmlp._model.background import PostponedBackground
from skmlp._model.predictor import Predictor
from skmlp._params.declare import declarations
from skmlp.callbacks import Callback
from skmlp.callbacks._sklearn import DURING_FIT

#: Where scikit-learn keeps the requests, in an object of a private class.
_REQUESTS = "_metadata_request"


def get_state(estimator: Any, own: dict[str, Any], predictor: Predictor | None) -> dict[str, Any]:
    """The state that a pickle holds. ``own`` are the attributes that are not the predictor's."""
    others = {name: value for name, value in own.items() if name not in DURING_FIT}
    requests = [] if others.pop(_REQUESTS, None) is None else _requests_of(estimator)
    parameters = {k: others.pop(k) for k in declarations(estimator.__class__) if k in others}
    if predictor:
        parameters = _without_rows(parameters)
        predictor = replace(predictor, params=_without_rows(predictor.params))
    return {
        "format_version": FORMAT_VERSION,
        "parameters": to_plain(parameters),
        **packed(predictor),
        "attributes": to_plain(others),  # a subclass's, or a user's own
        "metadata_requests": requests,
    }


def set_state(estimator: Any, state: dict[str, Any]) -> Predictor | None:
    """Fill a blank estimator, but for the predictor. A newer parameter keeps its default."""
    state = upgraded("estimator", state, state.get("format_version"), type(estimator).__name__)
    defaults = {
        name: declared.default for name, declared in declarations(estimator.__class__).items()
    }
    vars(estimator).update(defaults | from_plain(state["parameters"] | state["attributes"]))
    with sklearn.config_context(enable_metadata_routing=True):
        for method, pairs in state["metadata_requests"]:
            getattr(estimator, f"set_{method}_request")(**dict(pairs))
    return unpacked(state)


def packed(predictor: Predictor | None) -> dict[str, Any]:
    """A model as plain state, which holds once what its members' preprocessors share."""
    if predictor is None:
        return {"predictor": None}
    encoding = predictor.encoding
    if isinstance(predictor.background, PostponedBackground):  # Its rows must not be shipped.
        predictor = replace(predictor, background=predictor.background.made)
    members = to_plain([share._asdict() for share in encoding.shares])
    return {
        "predictor": to_plain(predictor.with_preprocessors([None] * len(members))),
        "preprocessors": {"pools": encoding.pools, "members": members},
    }


def unpacked(state: dict[str, Any]) -> Predictor | None:
    """The inverse of `packed`."""
    predictor = from_plain(state["predictor"])
    if predictor is None or "preprocessors" not in state:
        return predictor
    pools, members = (state["preprocessors"][part] for part in ("pools", "members"))
    encoding = SharedEncoding(pools, [Share(**share) for share in from_plain(members)])
    if len(members) != sum(len(candidate.members) for candidate in predictor.candidates):
        raise ValueError("This saved state is damaged: not every member has one preprocessor.")
    return predictor.with_preprocessors(encoding.preprocessors())


def _without_rows(params: dict[str, Any]) -> dict[str, Any]:
    """A fitted model is shipped, so it must not carry the validation sets of its callbacks."""
    callbacks = params.get("callbacks")
    if not isinstance(callbacks, list | tuple):
        return params
    kept = type(callbacks)(c._for_saving() if isinstance(c, Callback) else c for c in callbacks)
    return {**params, "callbacks": kept}


def _requests_of(estimator: Any) -> list[Any]:
    routing = estimator.get_metadata_routing()
    matches = (re.fullmatch(r"set_(\w+)_request", name) for name in dir(type(estimator)))
    return [
        [match[1], [list(pair) for pair in getattr(routing, match[1]).requests.items()]]
        for match in matches
        if match
    ]
