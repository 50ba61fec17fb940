"""From the constructor's parameters to the settings of one fit."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any, Self

from skmlp._base.checks import InvalidParameterError, is_sequence, is_word
from skmlp._base.option import Option
from skmlp._engine.select import resolve_engine
from skmlp._params import recipes
from skmlp._params.conflicts import UNREAD, conflicts
from skmlp._params.declare import declarations
from skmlp._params.evolved_fields import EvolvedParameters, EvolvedSettings, Settings
from skmlp._params.fields import SHARED_BY_CANDIDATES, MLPSettings
from skmlp._params.profile import DataProfile
from skmlp._params.recipes import EVOLVED_RECIPES, MLP_RECIPES, monotone
from skmlp._params.recipes.portfolio import Portfolio
from skmlp.losses import Tweedie

#: What a fitted model cannot change when it is trained further.
ARCHITECTURE = (
    *("hidden_layer_sizes", "activation", "embedding", "input_scales", "learn_slopes"),
    *("n_members", "preprocessor", "categorical_features", "target_transformer", "dtype"),
    *("generated_features", "linear_path", "monotonic_cst", "offset_feature"),
    *("text_features", "time_feature"),
)


#: What decides how the rows are read. Candidates that agree on these share an encoding.
_READING = (
    *("preprocessor", "categorical_features", "text_features"),
    *("target_transformer", "class_weight", "dtype"),
)
#: The parameters that came with recipe 2, and are ``"auto"`` unless they are given.
_NEWER = (
    *("candidates", "generated_features", "linear_path", "text_features", "precision"),
    *("max_size", "token_dropout", "overshoot"),
)


class Resolution:
    """The parameters of one candidate, as their ``"auto"`` values are settled in two stages.

    Parameters
    ----------
    parameters : estimator
        Only its declared parameters are read.
    changes : mapping
        The candidate's own values.
    listed : bool
        Whether the user wrote them. The recipe's changes give way to the user's values.
    earlier : mapping or None
        The resolved parameters of the fit that this one continues.
    kept : collection of str
        The parameters whose ``"auto"`` keeps its earlier value, besides the architecture.
    pinned : mapping or None
        Values that follow from the first candidate.

    Attributes
    ----------
    settings : Settings
        The values in force. Until the last stage, those still open read ``"auto"``.
    resolved : dict
        The same values as a user would write them.
    proposed : dict
        The changes that stand.
    usual_rate : float
        The ``learning_rate_init`` that the recipe would choose.
    warnings : dict
        For each of the user's settings that has no effect, a message that says so.
    """

    def __init__(
        self,
        parameters: Any,
        changes: Mapping[str, Any],
        listed: bool,
        earlier: Mapping[str, Any] | None = None,
        kept: Collection[str] = (),
        pinned: Mapping[str, Any] | None = None,
    ) -> None:
        self._declared, self._earlier = declarations(parameters.__class__), earlier
        self._evolved, self.listed = isinstance(parameters, EvolvedParameters), listed
        self._recipes = EVOLVED_RECIPES if self._evolved else MLP_RECIPES
        given = {name: getattr(parameters, name) for name in self._declared}
        self.proposed = {
            name: _detached(value)
            for name, value in changes.items()
            if listed or (name in given and is_word(given[name], self._declared[name].default))
        }
        given |= self.proposed if listed else {}
        self.automatic = {
            name
            for name, value in given.items()
            if is_word(value, "auto") and is_word(self._declared[name].default, "auto")
        } - {"engine"}
        inherited = self.automatic & {*ARCHITECTURE, *kept} & (earlier or {}).keys()
        chosen = {} if listed else self.proposed
        chosen = chosen | {name: (earlier or {})[name] for name in inherited} | {**(pinned or {})}
        self.resolved = {name: _detached(value) for name, value in (given | chosen).items()}
        still_open = self.automatic - chosen.keys()
        self._values = {
            k: self._read(k, v) for k, v in self.resolved.items() if k not in still_open
        }
        self.engine = resolve_engine(self._values["engine"])
        self.warnings: dict[str, str] = {}

    @classmethod
    def of_first(cls, parameters: Any) -> Self:
        """The first candidate's: that of the list, or else the constructor's own setting."""
        own = cls(parameters, {}, False)
        listed = own._values.get("candidates")
        for place, changes in enumerate(listed or ()):
            if unknown := [name for name in changes if name not in own._declared]:
                raise InvalidParameterError(
                    f"candidates[{place}] changes {unknown[0]!r}, which is not a parameter of "
                    f"{type(parameters).__name__}."
                )
            cls(parameters, changes, True)  # A wrong value is refused before any work.
        return cls(parameters, listed[0], True) if listed else own

    def recipe_number(self) -> int:
        """The latest, but for what skmlp 0.1 gave as ``resolved_params_``, which must repeat."""
        released = self.automatic == self._declared.keys() & _NEWER
        return 1 if released else recipes.LATEST_RECIPE

    @property
    def rivals(self) -> list[Mapping[str, Any]]:
        """The listed candidates after the first."""
        single = "n_members" not in self.automatic and self._values.get("n_members") == 1
        return self._values["candidates"][1:] if self.listed and not single else []

    @property
    def is_open_to_rivals(self) -> bool:
        """Whether the recipe may add candidates: it chose the folds, and has some to judge by."""
        settings = self.settings
        free = {"candidates", "n_members"} <= self.automatic
        return free and settings.early_stopping and settings.n_members > 1

    def portfolio(self, profile: DataProfile, seed: int) -> Portfolio:
        """The candidates that the recipe adds to this one."""
        if self._recipe.propose is None or self.settings.preset == "classic":
            return Portfolio([])
        found = self._recipe.propose(self._values, self._fixed, profile, seed)
        return monotone.portfolio(found, self._values)

    def reading(self) -> list[Any]:
        """What is equal for candidates that read the rows alike."""
        loss = self._values.get("loss")
        limits = loss if isinstance(loss, Tweedie) else getattr(loss, "link", None)
        return _comparable([limits, *(self._values.get(name) for name in _READING)])

    def spelled(self) -> dict[str, Any]:
        """The settings in a form that compares equal if they are."""
        return {name: _comparable(value) for name, value in self._values.items()}

    def changes_to(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The resolved values that differ from those of the first candidate."""
        return {
            name: value
            for name, value in self.resolved.items()
            if name not in SHARED_BY_CANDIDATES
            and value is not params[name]
            and _comparable(value) != _comparable(params[name])
        }

    @property
    def settings(self) -> Settings:
        return EvolvedSettings(self._values) if self._evolved else MLPSettings(self._values)

    def before_data(self, recipe: int, float32_input: bool) -> None:
        """Settle what reading the table needs."""
        self._recipe = self._recipes[recipe]
        self._settle(self._recipe.before_data(self._values, float32_input))
        self._given, self._fixed = self.resolved, self._values

    def after_data(self, profile: DataProfile) -> None:
        """Settle the rest. A further call, with other profile, starts this stage again."""
        self.resolved, self._values, self.warnings = dict(self._given), dict(self._fixed), {}
        usual: dict[str, Any] = {"candidates": None, "generated_features": None}
        usual |= {"linear_path": False, "max_size": None, "overshoot": 0.0}
        usual |= {"text_features": profile.text_features, "token_dropout": 0.0}
        usual |= self._recipe.after_data(self._fixed, profile)
        self._settle(usual)
        self.usual_rate = float(usual["learning_rate_init"])
        if profile.incremental:
            self._set("early_stopping", False)
        for name, reason, off in conflicts(self.settings, profile, self._earlier is not None):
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
        self._note_near_misses(profile)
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

    def _note_near_misses(self, profile: DataProfile) -> None:
        settings = self.settings
        if getattr(settings.solver, "dampening", 0) and not settings.momentum:
            self.warnings["solver"] = "The solver's dampening has no effect with momentum=0."
        fraction, alone = settings.validation_fraction, settings.n_members == 1
        free = "n_members" in self.automatic and self._recipe.propose and not self._earlier
        if fraction != 0.1 and alone and free:
            usual = self._recipe.after_data({**self._fixed, "validation_fraction": 0.1}, profile)
            if usual["n_members"] > 1:
                self.warnings["validation_fraction"] = (
                    f"validation_fraction={fraction} is not the size of one of 2 to 20 folds, so a "
                    "single network is trained, which is less accurate. If that is meant, set "
                    "n_members=1."
                )
        size = settings.batch_size
        if isinstance(size, int) and size > profile.n_rows and not profile.incremental:
            if "batch_size" in self.automatic:
                self._set("batch_size", profile.n_rows)
            else:
                self.warnings["batch_size"] = (
                    f"batch_size={size} is larger than the {profile.n_rows} rows, and is clipped."
                )

    def _refuse_changed_architecture(self, earlier: Mapping[str, Any]) -> None:
        earlier = {"linear_path": False, "monotonic_cst": None, "offset_feature": None, **earlier}
        for name in ARCHITECTURE:
            if name in self._declared.keys() - self.automatic and name in earlier:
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
    if is_sequence(value):
        return [_comparable(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _comparable(item) for key, item in value.items()}
    if hasattr(value, "get_params"):
        return type(value), {k: _comparable(v) for k, v in value.get_params(deep=False).items()}
    return value
