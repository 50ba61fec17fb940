"""What a case leaves behind, as a flat dict of plain values, and how two such records differ."""

import pickle
from collections.abc import Mapping

import numpy as np
import scipy.sparse

ATTRIBUTES = """
    coefs_ intercepts_ history_ resolved_params_ n_iter_ best_iter_ stop_reason_ loss_ loss_curve_
    best_loss_ validation_scores_ best_validation_score_ t_ n_layers_ n_outputs_ out_activation_
    engine_ n_features_in_ feature_names_in_ classes_ class_weight_ quantiles_ graph_ support_
    candidates_ feature_kinds_ n_weights_
""".split()  # noqa: SIM905
METHODS = "predict", "predict_proba", "decision_function", "predict_quantiles"
#: The columns of `history_` and `candidates_` that depend on the clock.
TIMED = "seconds", "gflops", "fit_time"


def describe(model, X):
    """All that a fitted model shows in public, as it is now."""
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    found["history_"] = {k: v for k, v in model.history_.items() if k not in TIMED}
    if "candidates_" in found:
        found["candidates_"] = {k: v for k, v in model.candidates_.items() if k not in TIMED}
    found["resolved_params_"] = model.resolved_params_ | {"callbacks": None}
    found |= {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    found["members_"] = [
        {"coefs_": member.coefs_, "intercepts_": member.intercepts_, "predict": member.predict(X)}
        for member in getattr(model, "members_", ())
    ]
    return dict(flatten(found))


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def flatten(value, path=""):
    """Pairs of a path and a text or an array of numbers, which need no skmlp to be read back."""
    if scipy.sparse.issparse(value):
        value = value.toarray()
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from flatten(item, f"{path}/{key}" if path else str(key))
    elif hasattr(value, "get_params"):
        yield path, type(value).__name__
        yield from flatten(value.get_params(deep=False), path)
    elif isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        yield path, f"{len(value)} items"
        yield from flatten(dict(enumerate(value)), path)
    elif callable(value):
        yield path, getattr(value, "__name__", type(value).__name__)
    elif isinstance(value, np.random.RandomState):
        yield path, "RandomState"
    elif (array := np.array(value)).dtype.kind in "biuf":
        yield path, array
    else:
        yield path, repr(array.tolist())


def differences(base, ours):
    """A line for each value of ``base`` that ``ours`` lacks or has otherwise. It may have more."""
    for path, old in base.items():
        if path not in ours:
            yield f"{path}: missing"
        elif difference := _difference(old, ours[path]):
            yield f"{path}: {difference}"


def _difference(old, new):
    if isinstance(old, str) or isinstance(new, str):
        return None if type(old) is type(new) and old == new else f"{old} became {new}"
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return f"{old.dtype}{list(old.shape)} became {new.dtype}{list(new.shape)}"
    if old.tobytes() == new.tobytes():
        return None
    if old.ndim == 0:
        return f"{old} became {new}"
    return f"differs by up to {np.nanmax(np.abs(old.astype(float) - new), initial=0):.2g}"
