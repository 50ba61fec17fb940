"""What ``"auto"`` stands for.

Each rule takes ``fixed``, the parameters that are not ``"auto"`` as their validators give them, and
returns values as a user would write them. Its value for a parameter that is fixed, or that the
solver cannot use, is dropped afterwards.
"""

from skmlp._model.calibration import OVERCONFIDENCE
from skmlp._params.declare import Params
from skmlp._params.defaults import candidates, classic, evolved, given, tabular
from skmlp._params.defaults.candidates import Portfolio
from skmlp._params.profile import DataProfile
from skmlp.preprocessing._context import EncodingRules


class Defaults:
    """Today's. A checkpoint that is too old to hold its own decisions brings a subclass."""

    #: See `skmlp._model.selection.choose_weights`.
    caution = 50.0
    overconfidence = OVERCONFIDENCE

    def before_data(self, fixed: Params, float32_input: bool) -> Params:
        """The values that encoding the table needs. They depend only on other parameters."""
        if fixed.get("preset") == "classic":
            return classic.before_data(float32_input)
        return tabular.before_data(fixed)

    def encoding_rules(self, preset: str) -> EncodingRules:
        """How the tabular preprocessor is fitted."""
        return EncodingRules()

    def pools_quantile_errors(self, preset: str) -> bool:
        """Whether quantiles are calibrated on all members' held-out rows, and not on each one's."""
        return preset != "classic"

    def of_mlp(self, fixed: Params, profile: DataProfile) -> Params:
        """All other values. ``fixed`` now includes those of `before_data`."""
        if fixed["preset"] == "classic":
            return classic.after_data(fixed, profile)
        return tabular.after_data(fixed, profile)

    def of_evolved(self, fixed: Params, profile: DataProfile) -> Params:
        """The same for an evolutionary search."""
        return evolved.after_data(fixed, profile)

    def portfolio(self, first: Params, fixed: Params, profile: DataProfile, seed: int) -> Portfolio:
        """The candidates to try beside the one whose settings are ``first``."""
        return given.adapted(candidates.propose(first, fixed, profile, seed), first, fixed, profile)

    def n_first_folds(self, n_folds: int, n_held_out: int) -> int:
        """The folds that every candidate of a race gets, if each holds out so many rows."""
        return candidates.n_first_folds(n_folds, n_held_out)
