"""Networks, methods and data for comparing the engines."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse
from hypothesis import strategies as st

from skmlp._engine.array import ArrayEngine
from skmlp._engine.losses import LOSSES
from skmlp._engine.native import NativeEngine
from skmlp._engine.settings import (
    BlockSettings,
    Data,
    DropoutSettings,
    LossSettings,
    Method,
    NormSettings,
    RuleSettings,
    TableSettings,
)
from skmlp._network.activations import ACTIVATIONS
from skmlp._network.dense import layered
from skmlp._network.inputs import Field, Inputs
from skmlp._network.stages import Embedder, LinearPath, Mute, Offset, Pooled, Products, TokenPath

TOKEN_STAGES = ("pooled", "token_path", "products")
DROPOUT_KINDS = ("bernoulli", "gaussian", "alpha")
# A large epsilon keeps a step a smooth function of the gradient, so rounding is not amplified.
_MOMENTS = {"beta_1": 0.8, "beta_2": 0.9, "epsilon": 1e-2}
RULE_CASES = {
    "sgd": RuleSettings("sgd", (0.0,), beta_1=0.8, dampening=0.3),
    "nesterov": RuleSettings("sgd", (0.0,), beta_1=0.8, variant=True),
    "adam": RuleSettings("adam", (0.0,) * 2, **_MOMENTS),
    "amsgrad": RuleSettings("adam", (0.0,) * 3, variant=True, **_MOMENTS),
    "adamw": RuleSettings("adamw", (0.0,) * 2, **_MOMENTS),
    "amsgradw": RuleSettings("adamw", (0.0,) * 3, variant=True, **_MOMENTS),
    "padam": RuleSettings("padam", (0.0,) * 3, variant=True, power=0.125, **_MOMENTS),
    "adabelief": RuleSettings("adabelief", (0.0,) * 2, **_MOMENTS),
    "adamax": RuleSettings("adamax", (0.0,) * 2, **_MOMENTS),
    "adagrad": RuleSettings("adagrad", (0.1,), epsilon=1e-2),
    "adadelta": RuleSettings("adadelta", (0.0,) * 2, **_MOMENTS),
    "rmsprop": RuleSettings("rmsprop", (0.0,) * 2, **_MOMENTS),
    "centred": RuleSettings("rmsprop", (0.0,) * 3, variant=True, **_MOMENTS),
    "muon": RuleSettings("muon", (0.0,) * 2, momentum=0.7, rms=0.3, n_steps=3, **_MOMENTS),
    "rprop": RuleSettings(
        "rprop", (0.05, 0.0, 0.0), growth=1.2, shrinkage=0.5, min_step=0.02, max_step=0.07
    ),
}


@dataclass(frozen=True)
class Case:
    n_inputs: int = 7
    hidden: tuple = (17,)
    n_targets: int = 3
    activations: tuple = ("tanh",)  # repeated as needed
    loss: str = "squared_error"
    rule: str = "adam"
    embedding: tuple | None = None  # waves, ramps, outputs
    input_scales: bool = False
    slopes: bool = False
    linear_path: bool = False
    tokens: tuple = ()  # the tags of the stages that read them
    n_tokens: int = 5  # in the largest field
    offset: bool = False
    monotone: bool = False
    sparse: str | None = None  # the dtype of the indices
    weighted: bool = False
    missing: bool = False  # some targets
    penalties: bool = False
    frozen: tuple = ()  # numbers of blocks
    options: dict = field(default_factory=dict)  # further fields of Method
    n_rows: int = 129
    batch_size: int = 50
    dtype: str = "float64"
    seed: int = 0


class Problem:
    """The arrays of a case, and engines that start from the same state."""

    def __init__(self, case=None, **changes):
        self.case = case = replace(case or Case(), **changes)
        self.rng = rng = np.random.default_rng(case.seed)
        loss, y, n_outputs = self._targets()
        activations = (case.activations * len(case.hidden))[: len(case.hidden)]
        self.network = layered(
            case.n_inputs,
            (*case.hidden, n_outputs),
            activations,
            self._embedder(),
            case.input_scales,
            case.slopes,
        )
        self._add_stages(n_outputs)
        blocks = tuple(self._block_settings(i) for i in range(len(self.network.blocks)))
        blocks = tuple(
            settings._replace(matrix=block.shape) if block.role == "coef" else settings
            for block, settings in zip(self.network.blocks, blocks, strict=True)
        )
        self.method = Method(loss, RULE_CASES[case.rule], blocks, **case.options)
        self.weights = np.concatenate([self._initial(b).ravel() for b in self.network.blocks])
        self.weights = self.weights.astype(case.dtype)
        weights = rng.uniform(0.1, 2, case.n_rows).astype(case.dtype) if case.weighted else None
        if case.missing and "softmax" not in case.loss:
            y = np.where(rng.random(y.shape) < 0.3, np.nan, y)
        self.data = Data(self._with_tokens(self._inputs()), y.astype(case.dtype), weights)
        self.rows = rng.permutation(case.n_rows)
        n_updates = -(-case.n_rows // case.batch_size)
        self.rates = rng.uniform(0.01, 0.03, n_updates)
        self.strengths = rng.uniform(0.2, 1, n_updates)

    def engine(self, kind=NativeEngine, n_threads=1, seed=2**32 - 5):
        slots = np.array(self.method.rule.slots, self.case.dtype)[:, None]
        slots = slots.repeat(len(self.weights), axis=1)
        engine = kind(self.network, self.method, self.weights.copy(), slots, seed)
        engine.n_threads = n_threads
        return engine

    def train(self, engine, first_update=0):
        arguments = self.rows, self.case.batch_size, first_update, self.rates, self.strengths
        return engine.train(engine.stage(self.data), *arguments)

    def trained(self, kind=NativeEngine, n_threads=1):
        """Costs, weights and slots after an epoch."""
        engine = self.engine(kind, n_threads)
        return self.train(engine), engine.read("weights"), engine.read("slots")

    def _targets(self):
        rng, name, k = self.rng, self.case.loss, self.case.n_targets
        shape = (self.case.n_rows, k)
        if name == "softmax":
            return LossSettings(name, 0, np.arange(k)), rng.integers(k, size=(shape[0], 1)), k
        if name == "logistic":
            return LossSettings(name, 0, rng.uniform(0.5, 2, (2, k))), rng.random(shape) < 0.4, k
        if name.startswith("soft_"):
            return LossSettings(name), rng.dirichlet(np.ones(k), shape[0]), k
        if name == "quantile":
            return LossSettings(name, 0, np.array([0.1, 0.5, 0.8])), rng.normal(size=shape), 3 * k
        if name in ("poisson", "tweedie"):
            return LossSettings(name, 1.4), rng.poisson(1.0, shape), k
        y = rng.gamma(2.0, size=shape) if name == "gamma" else rng.normal(size=shape)
        return LossSettings(name, 0.7), y, k

    def _add_stages(self, n_outputs):
        case, last, n = self.case, len(self.case.hidden), self.case.n_tokens
        self.fields = fields = ("id", 0, 3), ("text", 3, 3 + n), ("tags", 3 + n, 5 + n)
        stages = [LinearPath(last, case.n_inputs)] * case.linear_path
        if "pooled" in case.tokens:
            stages.append(Pooled(0, fields[:2], (2, case.n_targets)))
        if "token_path" in case.tokens:
            stages.append(TokenPath(last, fields[1:]))
        if "products" in case.tokens:
            spread = self.rng.normal(0, 0.1, (case.n_inputs, n_outputs))
            stages.append(Products(last, fields, spread))
        if case.offset:
            column, line = case.n_inputs // 2, self.rng.uniform(0.1, 0.5, (2, n_outputs))
            kept = 1.0 * (np.arange(case.n_inputs) != column)
            stages += [Mute(kept), Offset(column, case.n_inputs, *line)]
        self.network = self.network.with_stages(*stages)
        if case.monotone:
            self.network = self.network.monotone(np.resize([1, 0, -1], case.n_inputs))

    def _with_tokens(self, X):
        case = self.case
        if not case.tokens:
            return X
        tokens = self._sparse(case.n_tokens + 5, ["int32", "int64"][case.seed % 2]) * 0.3
        if case.seed % 3:
            tokens.sort_indices()
        fields = tuple(Field(kind, stop - start) for kind, start, stop in self.fields)
        return Inputs(X, tokens, fields)

    def _embedder(self):
        if self.case.embedding is None:
            return None
        n_waves, n_ramps, n_outputs = self.case.embedding
        columns = np.flatnonzero(self.rng.random(self.case.n_inputs) < 0.7)
        columns = columns if len(columns) else np.array([0])
        shape = (len(columns), n_ramps)
        starts, slopes = self.rng.normal(size=shape), self.rng.uniform(0.5, 3, shape)
        # Every other column has ramps that lie end to end, as a fit makes them, and flat padding.
        for i in range(0, len(columns), 2):
            knots = np.sort(self.rng.normal(size=n_ramps + 1))
            starts[i], slopes[i] = knots[:-1], 1 / np.diff(knots)
            starts[i, n_ramps - i % 3 :] = slopes[i, n_ramps - i % 3 :] = 0
        return Embedder(columns, n_waves, starts, slopes, n_outputs)

    def _block_settings(self, number):
        frozen = number in self.case.frozen
        if not self.case.penalties:
            return BlockSettings(frozen=frozen)
        strengths = self.rng.uniform(0, 0.02, 4) * (self.rng.random(4) < 0.6)
        settings = BlockSettings(self.rng.uniform(0.5, 2), *strengths.tolist(), frozen)
        if self.network.blocks[number].field:
            table = TableSettings(self.rng.uniform(0.1, 2), self.rng.choice([0, 0.3]), 1.2)
            return settings._replace(alpha=0.3, table=table)
        return settings

    def _initial(self, block):
        if block.role in ("input_scale", "slope"):
            return self.rng.uniform(0.5, 1.2, block.shape)
        scale = 0.8 / max(block.shape[0], 1) ** 0.5 if block.role in ("coef", "path") else 0.3
        return self.rng.normal(0, scale, block.shape)

    def _inputs(self):
        case, rng = self.case, self.rng
        if case.sparse is None:
            return rng.normal(size=(case.n_rows, case.n_inputs)).astype(case.dtype)
        return self._sparse(case.n_inputs, case.sparse)

    def _sparse(self, n_columns, index_type):
        case, rng = self.case, self.rng
        # Empty rows, unsorted columns and repeated ones all occur.
        indptr = np.r_[0, rng.integers(0, min(2 * n_columns, 20), case.n_rows).cumsum()]
        values = rng.normal(size=indptr[-1]).astype(case.dtype)
        indices = rng.integers(n_columns, size=indptr[-1])
        X = scipy.sparse.csr_array((values, indices, indptr), (case.n_rows, n_columns))
        X.indices, X.indptr = indices.astype(index_type), indptr.astype(index_type)
        return X


def assert_close(actual, expected, dtype):
    """Sums err in proportion to their largest terms, so the tolerance follows the largest value."""
    tolerance = 2e-5 if dtype == "float32" else 1e-11
    scale = max(np.abs(expected).max(initial=0), 0.1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def assert_same_bits(actual, expected):
    for mine, theirs in zip(actual, expected, strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_array_equal(mine, theirs)


def assert_matches_array_engine(problem, n_threads=1):
    results = []
    for kind in (NativeEngine, ArrayEngine):
        engine, rows = problem.engine(kind, n_threads), problem.rows
        data = engine.stage(problem.data)
        total = engine.total_weight(data, rows)
        found = [total, engine.outputs(data, rows), engine.loss(data, rows)]
        found.append(engine.add_gradient(data, rows, 3 * rows + 1, 5, 0.9, fresh=True))
        found.append(engine.read("gradient").copy())
        found += [engine.finish_gradient(total), engine.read("gradient").copy()]
        found += [problem.train(engine), engine.read("weights"), engine.read("slots")]
        results.append([*found, engine.previous_cost])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, problem.case.dtype)


@st.composite
def cases(draw, sizes=(1, 2, 7, 8, 13, 17, 32, 50, 129), dtypes=("float64",)):
    size, flag = st.sampled_from(sizes), st.booleans()
    hidden = tuple(draw(st.lists(size, max_size=3)))
    sparse = draw(st.sampled_from([None, None, "int32", "int64"]))
    layers = st.sets(st.integers(0, len(hidden)))
    options = {
        "dropouts": tuple(
            DropoutSettings(
                layer, draw(st.sampled_from(DROPOUT_KINDS[: 2 if sparse and not layer else 3])), 0.2
            )
            for layer in sorted(draw(layers))
        ),
        "norms": tuple(
            NormSettings(layer, 0.7, draw(st.sampled_from([0.9, np.inf])), draw(flag))
            for layer in sorted(draw(layers))
        ),
        "clip_value": draw(st.sampled_from([0, 0.05])),
        "clip_norm": draw(st.sampled_from([0, 0, 0.3])),
        "flat_spot": draw(st.sampled_from([0, 0.1])),
    }
    embedding = st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 9))
    n_rows, batch_size = draw(
        st.sampled_from(
            [(1, 1), (7, 3), (17, 17), (33, 16), (129, 50), (129, 500), (700, 300), (1300, 1100)]
        )
    )
    return Case(
        n_inputs=draw(size),
        hidden=hidden,
        n_targets=draw(st.sampled_from([1, 2, 5, 7, 17])),
        activations=tuple(
            draw(st.lists(st.sampled_from(list(ACTIVATIONS)), min_size=1, max_size=3))
        ),
        loss=draw(st.sampled_from(list(LOSSES))),
        rule=draw(st.sampled_from(list(RULE_CASES))),
        embedding=None if sparse else draw(st.none() | embedding),
        input_scales=not sparse and draw(flag),
        slopes=draw(flag),
        linear_path=draw(flag),
        tokens=() if sparse else tuple(draw(st.sets(st.sampled_from(TOKEN_STAGES)))),
        offset=not sparse and draw(flag),
        sparse=sparse,
        weighted=draw(flag),
        missing=draw(flag),
        penalties=draw(flag),
        frozen=tuple(draw(st.sets(st.integers(0, 8), max_size=2))),
        options=options,
        n_rows=n_rows,
        batch_size=batch_size,
        dtype=draw(st.sampled_from(dtypes)),
        seed=draw(st.integers(0, 1000)),
    )
