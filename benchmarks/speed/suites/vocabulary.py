"""Whether the time of an update grows with the number of sparse columns or of tokens."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from benchmarks.speed.workloads import documents
from skmlp._engine.select import make_engine
from skmlp._engine.settings import BlockSettings, Data, LossSettings, Method, RuleSettings
from skmlp._network.dense import layered
from skmlp._network.inputs import Field, Inputs
from skmlp._network.stages.tokens import stages_for

BATCH_SIZE, N_UPDATES, N_WORDS = 256, 200, 50


def vocabulary(settings: Settings) -> Iterator[Result]:
    """An update on rows of 50 words, among 2^14 to 2^22: as sparse columns, and as tokens."""
    for form in ("sparse columns", "tokens"):
        contenders = {f"2^{n}": _epoch(form, 2**n, settings.engine) for n in (14, 18, 22)}
        outcome = race(form, contenders, settings.rounds, None)
        yield from outcome.times("us/step", 1e6 / N_UPDATES)
        yield outcome.ratio("2^22 over 2^14", "2^22", "2^14", at_most=2)


def _epoch(form: str, n_columns: int, engine_name: str) -> Callable[[], Any]:
    """Only the updates: an estimator also copies all weights, once an epoch."""
    data, rng = documents(BATCH_SIZE * N_UPDATES, n_columns, N_WORDS), np.random.default_rng(0)
    X: Any = (data.X / N_WORDS**0.5).astype(np.float32)
    network = layered(n_columns, (32, 1), ("silu",))
    if form == "tokens":
        X = Inputs(np.empty((X.shape[0], 0), np.float32), X, (Field("text", n_columns),))
        network = layered(0, (32, 1), ("silu",)).with_stages(*stages_for(X.fields, 1, 1, 1))
    method = Method(
        LossSettings("logistic", constants=np.ones((2, 1))),
        RuleSettings("adagrad", (1e-5,), epsilon=1e-8),
        (BlockSettings(),) * len(network.blocks),
    )
    weights = rng.random(network.n_parameters, np.float32) / 10 - 0.05
    engine = make_engine(
        engine_name, network, method, weights, np.full_like(weights, 1e-5)[None], 0
    )
    staged = engine.stage(Data(X, data.y[:, None].astype(np.float32), None))
    rates, rows = np.full(N_UPDATES, 0.01), rng.permutation(len(data.y))
    epoch = partial(engine.train, staged, rows, BATCH_SIZE, 0, rates, np.ones(N_UPDATES))
    epoch()
    return epoch
