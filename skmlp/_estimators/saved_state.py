"""An estimator as versioned plain state, and back."""

import re
from typing import Any

import sklearn

from skmlp._base.plain import FORMAT_VERSION, check_version, from_plain, to_plain
from skmlp._training.callback import Callback
from skmlp.callbacks._sklearn import DURING_FIT

#: Where scikit-learn keeps the requests, in an object of a private class.
_REQUESTS = "_metadata_request"


def get_state(estimator: Any) -> dict[str, Any]:
    """The state that a pickle holds."""
    attributes = {name: value for name, value in vars(estimator).items() if name not in DURING_FIT}
    requests = [] if attributes.pop(_REQUESTS, None) is None else _requests_of(estimator)
    if "resolved_params_" in attributes:
        attributes = _without_rows(attributes)
        attributes["resolved_params_"] = _without_rows(attributes["resolved_params_"])
    return {
        "format_version": FORMAT_VERSION,
        "attributes": to_plain(attributes),
        "metadata_requests": requests,
    }


def set_state(estimator: Any, state: dict[str, Any]) -> None:
    """Fill a blank estimator. A parameter newer than the state keeps its default."""
    check_version(state.get("format_version"), type(estimator).__name__)
    vars(estimator).update(from_plain(state["attributes"]))
    with sklearn.config_context(enable_metadata_routing=True):
        for method, pairs in state["metadata_requests"]:
            getattr(estimator, f"set_{method}_request")(**dict(pairs))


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
