"""From the constructor's parameters to those of one fit."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.option import Option
from skmlp._estimators import auto, options
from skmlp._estimators.conflicts import UNREAD, conflicts

#: What a fitted model cannot change when it is trained further.
ARCHITECTURE = (
    *("hidden_layer_sizes", "activation", "embedding", "input_scales", "learn_slopes"),
    *("n_members", "preprocessor", "categorical_features", "target_transformer", "dtype"),
)


class Resolution:
    """The parameters of one fit, as their ``"auto"`` values are settled in two stages.

    Parameters
    ----------
    given, defaults : mapping
        The estimator's parameters, and its constructor's defaults.
    earlier : mapping or None
        The resolved parameters of the fit that this one continues.
    frozen : collection of str
        The parameters whose ``"auto"`` keeps its earlier value, besides the architecture.

    Attributes
    ----------
    resolved : dict
        The values as a user would write them.
    params : dict
        The values in force, in the form that `options.read` gives them.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        defaults: Mapping[str, Any],
        earlier: Mapping[str, Any] | None = None,
        frozen: frozenset[str] = frozenset(),
    ) -> None:
        self.defaults, self.earlier = defaults, earlier
        self.automatic = {
            name
            for name, value in given.items()
            if is_word(value, "auto") and is_word(defaults[name], "auto") and name != "engine"
        }
        self._given = {name: _detached(value) for name, value in given.items()}
        self._open = set(self.automatic)
        if earlier is not None:
            for name in self.automatic & {*ARCHITECTURE, *frozen} & earlier.keys():
                self._given[name] = earlier[name]
                self._open.remove(name)
        self._fixed = {k: options.read(k, v) for k, v in self._given.items() if k not in self._open}
        self.resolved, self.params = dict(self._given), dict(self._fixed)
        self._warnings: dict[str, str] = {}

    def before_data(self, float32_input: bool) -> None:
        """Settle what reading the table needs."""
        self._settle(auto.before_data(self._fixed, float32_input))
        self._given, self._fixed = dict(self.resolved), dict(self.params)
        self._open -= self._fixed.keys()

    def after_data(self, facts: auto.Facts) -> None:
        """Settle the rest. A further call, with other facts, starts this stage again."""
        self.resolved, self.params, self._warnings = dict(self._given), dict(self._fixed), {}
        usual = auto.after_data(self._fixed, facts)
        self._settle(usual)
        if facts.incremental:
            self._set("early_stopping", False)
        for name, reason, off in list(conflicts(self.params, facts, self.earlier is not None)):
            harmless = usual.get(name, self.defaults[name]) if off is UNREAD else off
            if name not in self.automatic and not self._equals(name, harmless):
                message = f"{name}={self.resolved[name]!r} has no effect {reason}."
                self._warnings.setdefault(name, message)
            if off is not UNREAD:
                self.params[name] = options.read(name, off)
                if name in self.automatic:
                    self.resolved[name] = off
        self._note_near_misses(facts)
        if self.earlier is not None:
            self._refuse_changed_architecture(self.earlier)

    def warn(self) -> None:
        """Say which of the user's settings have no effect."""
        for message in self._warnings.values():
            warnings.warn(message, UserWarning, stacklevel=4)

    def _settle(self, values: Mapping[str, Any]) -> None:
        for name in self._open & values.keys():
            self._set(name, values[name])

    def _set(self, name: str, value: Any) -> None:
        self.resolved[name], self.params[name] = value, options.read(name, value)

    def _equals(self, name: str, value: Any) -> bool:
        return _spelling(name, self.resolved[name]) == _spelling(name, value)

    def _note_near_misses(self, facts: auto.Facts) -> None:
        params, size = self.params, self.params["batch_size"]
        if getattr(params["solver"], "dampening", 0) and not params["momentum"]:
            self._warnings["solver"] = "The solver's dampening has no effect with momentum=0."
        if isinstance(size, int) and size > facts.n_rows and not facts.incremental:
            if "batch_size" in self.automatic:
                self._set("batch_size", facts.n_rows)
            else:
                self._warnings["batch_size"] = (
                    f"batch_size={size} is larger than the {facts.n_rows} rows, and is clipped."
                )

    def _refuse_changed_architecture(self, earlier: Mapping[str, Any]) -> None:
        for name in ARCHITECTURE:
            if name not in self.automatic and name in earlier:
                if name == "input_scales":  # Their penalties may change, but not their presence.
                    same = bool(self.resolved[name]) == bool(earlier[name])
                else:
                    same = self._equals(name, earlier[name])
                if not same:
                    raise ValueError(
                        f"{name} changed from {earlier[name]!r} to {self.resolved[name]!r}, so "
                        "training cannot continue from the fitted weights. Restore it, or call "
                        "fit with warm_start=False."
                    )


def _detached(value: Any) -> Any:
    """A value that a later ``set_params`` on the estimator cannot reach into."""
    if isinstance(value, list | tuple) and all(isinstance(item, Option | None) for item in value):
        return type(value)(map(_detached, value))
    return deepcopy(value) if isinstance(value, Option) else value


def _spelling(name: str, value: Any) -> Any:
    """A form in which two ways to write one setting compare equal."""
    return _comparable(options.read(name, value))


def _comparable(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [_comparable(item) for item in value]
    if hasattr(value, "get_params"):
        return type(value), {k: _comparable(v) for k, v in value.get_params(deep=False).items()}
    return value
