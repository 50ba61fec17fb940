"""What ``"auto"`` stood for in the releases whose checkpoints do not hold their own decisions.

The modules here are 0.2's rules, frozen: any change would alter how such a fit goes on.
"""

from skmlp._io.legacy.defaults import candidates, solvers, tabular, validation
from skmlp._io.legacy.encoders import FORMAT_1_RULES, FORMAT_2_RULES
from skmlp._params import validators
from skmlp._params.declare import Params
from skmlp._params.defaults import Defaults
from skmlp._params.defaults.candidates import Portfolio
from skmlp._params.profile import DataProfile
from skmlp.losses import Quantile
from skmlp.preprocessing._context import EncodingRules
from skmlp.schedules import Cosine


class Format2Defaults(Defaults):
    """Those of skmlp 0.2."""

    caution = overconfidence = 0.0

    def before_data(self, fixed: Params, float32_input: bool) -> Params:
        if fixed.get("preset") == "classic":
            return super().before_data(fixed, float32_input)
        return tabular.before_data(fixed)

    def encoding_rules(self, preset: str) -> EncodingRules:
        return FORMAT_1_RULES if preset == "classic" else FORMAT_2_RULES

    def of_mlp(self, fixed: Params, profile: DataProfile) -> Params:
        if fixed["preset"] == "classic":
            return super().of_mlp(fixed, profile)
        return tabular.after_data(fixed, profile)

    def portfolio(self, first: Params, fixed: Params, profile: DataProfile, seed: int) -> Portfolio:
        return candidates.propose(first, fixed, profile, seed)

    def n_first_folds(self, n_folds: int, n_held_out: int) -> int:
        return n_folds


class Format1Defaults(Format2Defaults):
    """Those of skmlp 0.1, which trained one candidate."""

    def encoding_rules(self, preset: str) -> EncodingRules:
        return FORMAT_1_RULES

    def pools_quantile_errors(self, preset: str) -> bool:
        return False

    def portfolio(self, first: Params, fixed: Params, profile: DataProfile, seed: int) -> Portfolio:
        return Portfolio([])

    def of_mlp(self, fixed: Params, profile: DataProfile) -> Params:
        if fixed["preset"] == "classic":
            return super().of_mlp(fixed, profile)
        solver = fixed.get("solver") or validators.solver("solver", solvers.usual(profile))
        implied: Params = {"candidates": None, "solver": solver}
        if fixed["validation_fraction"] != validation.USUAL_FRACTION:
            implied["n_members"] = 1
        fixed = implied | fixed
        values: Params = super().of_mlp(fixed, profile) | {"precision": "full"}
        values["calibration"] = profile.out_activation == "exp" or isinstance(
            fixed.get("loss"), Quantile
        )
        if solver._name == "rmsprop" and not profile.is_text:
            adam = fixed | {"solver": validators.solver("solver", "adam")}
            values["learning_rate_init"] = super().of_mlp(adam, profile)["learning_rate_init"]
        elif solver._name == "rmsprop":
            values["learning_rate_init"] = 0.01
        if "max_iter" in fixed and isinstance(values["learning_rate"], Cosine):
            patience = (values | fixed)["n_iter_no_change"]
            values["validation_interval"] = max(1, int(min(fixed["max_iter"] / 64, patience / 3)))
            values["learning_rate"] = Cosine(hold=0.3)
        return values
