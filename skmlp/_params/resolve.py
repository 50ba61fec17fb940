"""From the constructor's parameters to the settings of one fit."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from skmlp._base.checks import is_word
from skmlp._base.option import Option
from skmlp._params.conflicts import UNREAD, conflicts
from skmlp._params.declare import declarations
from skmlp._params.evolved_fields import EvolvedParameters, EvolvedSettings, Settings
from skmlp._params.facts import Facts
from skmlp._params.fields import MLPSettings
from skmlp._params.recipes import EVOLVED_RECIPES, MLP_RECIPES

#: What a fitted model cannot change when it is trained further.
ARCHITECTURE = (
    *("hidden_layer_sizes", "activation", "embedding", "input_scales", "learn_slopes"),
    *("n_members", "preprocessor", "categorical_features", "target_transformer", "dtype"),
)


class Resolution:
    """The parameters of one fit, as their ``"auto"`` values are settled in two stages.

    Parameters
    ----------
    parameters : estimator
        Only its declared parameters are read.
    earlier : mapping or None
        The resolved parameters of the fit that this one continues.
    kept : collection of str
        The parameters whose ``"auto"`` keeps its earlier value, besides the architecture.

    Attributes
    ----------
    settings : Settings
        The values in force. Until the last stage, those still open read ``"auto"``.
    resolved : dict
        The same values as a user would write them.
    warnings : dict
        For each of the user's settings that has no effect, a message that says so.
    """

    def __init__(
        self,
        parameters: Any,
        earlier: Mapping[str, Any] | None = None,
        kept: Collection[str] = (),
    ) -> None:
        self._declared, self._earlier = declarations(parameters.__class__), earlier
        self._evolved = isinstance(parameters, EvolvedParameters)
        self._recipes = EVOLVED_RECIPES if self._evolved else MLP_RECIPES
        self.resolved = {name: _detached(getattr(parameters, name)) for name in self._declared}
        self.automatic = {
            name
            for name, value in self.resolved.items()
            if is_word(value, "auto") and is_word(self._declared[name].default, "auto")
        } - {"engine"}
        inherited = self.automatic & {*ARCHITECTURE, *kept} & (earlier or {}).keys()
        self.resolved |= {name: (earlier or {})[name] for name in inherited}
        still_open = self.automatic - inherited
        self._values = {
            k: self._read(k, v) for k, v in self.resolved.items() if k not in still_open
        }
        self.warnings: dict[str, str] = {}

    @property
    def settings(self) -> Settings:
        return EvolvedSettings(self._values) if self._evolved else MLPSettings(self._values)

    def before_data(self, recipe: int, float32_input: bool) -> None:
        """Settle what reading the table needs."""
        self._recipe = self._recipes[recipe]
        self._settle(self._recipe.before_data(self._values, float32_input))
        self._given, self._fixed = self.resolved, self._values

    def after_data(self, facts: Facts) -> None:
        """Settle the rest. A further call, with other facts, starts this stage again."""
        self.resolved, self._values, self.warnings = dict(self._given), dict(self._fixed), {}
        usual = self._recipe.after_data(self._fixed, facts)
        self._settle(usual)
        if facts.incremental:
            self._set("early_stopping", False)
        for name, reason, off in conflicts(self.settings, facts, self._earlier is not None):
            if name not in self._declared:
                continue
            harmless = usual.get(name, self._declared[name].default) if off is UNREAD else off
            if name not in self.automatic and not self._equals(name, harmless):
                message = f"{name}={self.resolved[name]!r} has no effect {reason}."
                self.warnings.setdefault(name, message)
            if off is not UNREAD:
                self._values[name] = self._read(name, off)
                if name in self.automatic:
                    self.resolved[name] = off
        self._note_near_misses(facts)
        if self._earlier is not None:
            self._refuse_changed_architecture(self._earlier)

    def _read(self, name: str, value: Any) -> Any:
        return self._declared[name].read(name, value)

    def _settle(self, values: Mapping[str, Any]) -> None:
        for name in values.keys() & self._declared.keys() - self._values.keys():
            self._set(name, values[name])

    def _set(self, name: str, value: Any) -> None:
        self.resolved[name], self._values[name] = value, self._read(name, value)

    def _equals(self, name: str, value: Any) -> bool:
        """Whether the parameter has this value, in any spelling."""
        ours, theirs = (self._read(name, either) for either in (self.resolved[name], value))
        return _comparable(ours) == _comparable(theirs)

    def _note_near_misses(self, facts: Facts) -> None:
        settings = self.settings
        if getattr(settings.solver, "dampening", 0) and not settings.momentum:
            self.warnings["solver"] = "The solver's dampening has no effect with momentum=0."
        size = settings.batch_size
        if isinstance(size, int) and size > facts.n_rows and not facts.incremental:
            if "batch_size" in self.automatic:
                self._set("batch_size", facts.n_rows)
            else:
                self.warnings["batch_size"] = (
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


def _comparable(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [_comparable(item) for item in value]
    if hasattr(value, "get_params"):
        return type(value), {k: _comparable(v) for k, v in value.get_params(deep=False).items()}
    return value
