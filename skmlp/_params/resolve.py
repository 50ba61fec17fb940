"""From the constructor's parameters to the settings of one candidate."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from sklearn.base import BaseEstimator

from skmlp._base.checks import InvalidParameterError, is_sequence, is_word
from skmlp._base.option import Option
from skmlp._params.conflicts import UNREAD, conflicts, near_misses
from skmlp._params.declare import Declaration, Params, declarations
from skmlp._params.evolved_fields import EvolvedParameters, EvolvedSettings, Settings
from skmlp._params.fields import SHARED_BY_CANDIDATES, MLPSettings
from skmlp._params.listed import expanded
from skmlp._params.profile import DataProfile

#: The types of most values. They are asked for first, as every fit goes through all parameters.
_PLAIN = frozenset({str, float, int, bool, type(None)})


@dataclass(frozen=True, eq=False)
class CandidateParams:
    """One candidate's parameters. Those that are still ``"auto"`` are called open."""

    kind: type  # of estimator
    written: Params  # as a user would write them
    checked: Params  # as their validators give them, without the open ones
    automatic: frozenset[str]  # those that the user left at "auto"
    proposed: Params  # the candidate's changes to the constructor's parameters
    listed: bool  # whether the user wrote those changes
    #: For each of the user's values that has no effect, a message that says so.
    warnings: dict[str, str] = field(default_factory=dict)

    @property
    def declared(self) -> dict[str, Declaration]:
        """The estimator's parameters, by name."""
        return declarations(self.kind)

    @cached_property
    def settings(self) -> Settings:
        """The values in force. Open ones read ``"auto"``."""
        evolved = issubclass(self.kind, EvolvedParameters)
        return EvolvedSettings(self.checked) if evolved else MLPSettings(self.checked)

    def open_among(self, values: Params) -> Params:
        """Those of some values that are for open parameters."""
        return {k: v for k, v in values.items() if k in self.written and k not in self.checked}

    def with_values(self, values: Params) -> Self:
        """A copy with some values set."""
        declared = self.declared
        checked = {name: declared[name].read(name, value) for name, value in values.items()}
        return replace(self, written=self.written | values, checked=self.checked | checked)

    def equals(self, name: str, value: Any) -> bool:
        """Whether a parameter has this value, in any spelling."""
        read = self.declared[name].read
        return comparable(read(name, self.written[name])) == comparable(read(name, value))

    def changes_to(self, first: Params) -> Params:
        """The values that differ from those of the first candidate."""
        return {
            name: value
            for name, value in self.written.items()
            if name not in SHARED_BY_CANDIDATES
            and value is not first[name]
            and comparable(value) != comparable(first[name])
        }


def candidate_params(
    estimator: BaseEstimator,
    changes: Mapping[str, Any],
    *,
    listed: bool,
    pinned: Params | None = None,
) -> CandidateParams:
    """Check a candidate's parameters. Changes that are not ``listed`` give way to the user's.

    ``pinned`` holds values that follow from the first candidate, or from an earlier fit.
    """
    declared = declarations(estimator.__class__)
    given = {name: getattr(estimator, name) for name in declared}
    proposed = {
        name: _detached(value)
        for name, value in changes.items()
        if listed or (name in given and is_word(given[name], declared[name].default))
    }
    given |= proposed if listed else {}
    automatic = automatic_among(given, declared)
    chosen = ({} if listed else proposed) | (pinned or {})
    written = {name: _detached(value) for name, value in (given | chosen).items()}
    checked = {
        name: declared[name].read(name, value)
        for name, value in written.items()
        if name in chosen or name not in automatic
    }
    return CandidateParams(type(estimator), written, checked, automatic, proposed, listed)


def automatic_among(given: Params, declared: Mapping[str, Declaration]) -> frozenset[str]:
    """The parameters that are left to the defaults. Those have no say in how a fit is run."""
    return frozenset(
        name
        for name, value in given.items()
        if is_word(value, "auto") and is_word(declared[name].default, "auto")
    ) - {"engine", "verbose"}


def first_params(estimator: BaseEstimator, seed: int = 0) -> CandidateParams:
    """The first candidate's: that of the user's list, or else the constructor's own setting.

    Its ``candidates`` are a list, which a sampler without a seed of its own draws with this one.
    """
    own = candidate_params(estimator, {}, listed=False)
    if not own.checked.get("candidates"):
        return own
    listed = expanded(own.checked["candidates"], seed)
    for place, changes in enumerate(listed):
        if shared := [name for name in changes if name in SHARED_BY_CANDIDATES]:
            raise InvalidParameterError(
                f"candidates[{place}] changes {shared[0]}, which all candidates share. Give it to "
                "the constructor."
            )
        if unknown := [name for name in changes if name not in own.declared]:
            raise InvalidParameterError(
                f"candidates[{place}] changes {unknown[0]!r}, which is not a parameter of "
                f"{type(estimator).__name__}."
            )
        candidate_params(estimator, changes, listed=True)  # A wrong value is refused at once.
    first = candidate_params(estimator, listed[0], listed=True)
    return replace(first, checked=first.checked | {"candidates": listed})


def without_conflicts(
    params: CandidateParams, usual: Params, profile: DataProfile, *, continuing: bool
) -> CandidateParams:
    """Switch off what cannot take effect. A value of the user's gets a warning, unless it is usual.

    No parameter may be open.
    """
    if profile.incremental:
        params = params.with_values({"early_stopping": False})
    written, checked, warnings = dict(params.written), dict(params.checked), dict[str, str]()
    for name, reason, off in conflicts(params.settings, profile, continuing):
        if name not in params.declared:
            continue
        harmless = usual.get(name, params.declared[name].default) if off is UNREAD else off
        if name not in params.automatic and not params.equals(name, harmless):
            warnings.setdefault(name, f"{name}={written[name]!r} has no effect {reason}.")
        if off is not UNREAD:
            checked[name] = params.declared[name].read(name, off)
            if name in params.automatic:
                written[name] = off
    size = checked["batch_size"]
    too_large = isinstance(size, int) and size > profile.n_rows and not profile.incremental
    if too_large and "batch_size" in params.automatic:
        written["batch_size"] = checked["batch_size"] = profile.n_rows
    settings = type(params.settings)(checked)
    warnings |= near_misses(settings, profile, params.automatic, continuing)
    return replace(params, written=written, checked=checked, warnings=warnings)


def _detached(value: Any) -> Any:
    """A value that a later ``set_params`` on the estimator cannot reach into."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, list | tuple) and all(isinstance(item, Option | None) for item in value):
        return type(value)(map(_detached, value))
    return deepcopy(value) if isinstance(value, Option) else value


def comparable(value: Any) -> Any:
    """A form of a setting that compares equal if the settings are."""
    if type(value) in _PLAIN:
        return value
    if is_sequence(value):
        return [comparable(item) for item in value]
    if isinstance(value, Mapping):
        return {key: comparable(item) for key, item in value.items()}
    if hasattr(value, "get_params"):
        return type(value), {k: comparable(v) for k, v in value.get_params(deep=False).items()}
    return value
