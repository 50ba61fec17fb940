"""skmlp's settings: the defaults, the documented alternatives, and the ablations."""

from typing import Any

from protocol import ModelFactory, Table

from skmlp import MLPClassifier, MLPRegressor


def skmlp(**params: Any) -> ModelFactory:
    def make(table: Table, seed: int) -> Any:
        estimator = MLPRegressor if table.is_regression else MLPClassifier
        return estimator(random_state=seed, **params)

    return make


SETTINGS = {
    "skmlp": skmlp(),
    "skmlp_quick": skmlp(n_members=1),
    "skmlp_best": skmlp(hidden_layer_sizes=(128, 128, 128), n_members=16),
}

ABLATIONS = {
    "one_member": skmlp(n_members=1),
    "no_embedding": skmlp(embedding=None),
    "no_input_scales": skmlp(input_scales=False),
    "no_averaging": skmlp(weight_averaging=0.0),
    "no_slopes": skmlp(learn_slopes=False),
    "no_penalty_or_decay": skmlp(penalty=None, weight_decay=0.0),
    "no_data_init": skmlp(weight_init="he"),
    "constant_rate": skmlp(learning_rate="constant"),
}
