"""The classic preset: scikit-learn's values, and "off" for all that its MLP lacks."""

from skmlp._params import validators
from skmlp._params.declare import Params
from skmlp._params.defaults import tokens, validation
from skmlp._params.profile import DataProfile
from skmlp.optimizers import Optimizer


def before_data(float32_input: bool) -> Params:
    """The values that encoding the table needs."""
    return {
        "preprocessor": None,
        "target_transformer": None,
        "text_features": None,
        "dtype": "float32" if float32_input else "float64",
    }


def after_data(fixed: Params, profile: DataProfile) -> Params:
    """All other values."""
    solver = fixed.get("solver") or validators.solver("solver", "adam")
    # Listed candidates are told apart on held-out rows, also where one setting would have none.
    compares = validation.compares_listed(fixed, profile)
    return plain(solver, profile) | {
        "solver": "adam",
        "early_stopping": compares or validation.is_given(fixed, profile),
        "n_members": min(validation.FOLDS_FOR_LISTED, profile.n_units) if compares else 1,
    }


def plain(solver: Optimizer, profile: DataProfile) -> Params:
    """One plain network. The tabular preset keeps those of these values that it has no rule for."""
    decoupled = solver._name in ("adamw", "muon")
    return {
        "hidden_layer_sizes": (100,),
        "activation": "relu",
        "weight_init": "glorot_uniform",
        "embedding": None,
        "input_scales": False,
        "learn_slopes": False,
        "linear_path": False,
        "learning_rate": "constant",
        "learning_rate_init": solver.default_rate,
        "group_rates": None,
        **momentum(solver),
        "beta_2": 0.999,
        "batch_size": 200 if profile.incremental else min(200, profile.n_rows),
        "alpha": 0.0 if decoupled else 1e-4,
        "penalty": None,
        "weight_decay": 0.01 if decoupled else 0.0,
        "dropout": 0.0,
        "input_dropout": 0.0,
        "token_dropout": tokens.dropout(profile),
        "regularization_schedule": "constant",
        "weight_averaging": 0.0,
        "clip_norm": None,
        "precision": "full",
        "max_iter": 200,
        "tol": 1e-4,
        "n_iter_no_change": 10,
        "overshoot": 0.0,
        "validation_interval": 1,
        "scoring": "r2" if profile.task == "regression" else "accuracy",
        "refit": False,
        "calibration": False,
        "candidates": None,
        "max_size": None,
        "generated_features": None,
        "text_features": profile.text_features,
    }


def momentum(solver: Optimizer) -> Params:
    """The two settings of momentum, under any preset."""
    return {
        "momentum": {"rmsprop": 0.0, "muon": 0.95}.get(solver._name, 0.9),
        "nesterovs_momentum": not getattr(solver, "dampening", 0),
    }
