"""From resolved parameters to the plan that training follows."""

import math
from collections.abc import Mapping
from typing import Any

import joblib

from skmlp._base.memory import require_memory
from skmlp._base.typing import NDArray
from skmlp._engine.curvature import require_curvature
from skmlp._engine.interface import BLOCK_ROWS
from skmlp._engine.select import resolve_engine
from skmlp._engine.settings import DropoutSettings, LossSettings, Method, NormSettings
from skmlp._engine.threads import thread_limit
from skmlp._estimators.auto import Facts
from skmlp._estimators.options import per_layer
from skmlp._network.dense import layered
from skmlp._network.initializers import Design
from skmlp._training.plan import Initializer, LayerSettings, Plan
from skmlp._training.solvers.gauss_newton import require_matrix_memory
from skmlp.optimizers import LBFGS, LevenbergMarquardt
from skmlp.regularizers import Penalty
from skmlp.schedules import Schedule, _InverseScaling

Params = Mapping[str, Any]

_ALL_LAYERS = "layers of weights (the hidden layers and the output layer)"
_ALL_ROWS = 2**62


def threads_allowed(n_threads: int | None) -> int:
    """The threads that a value of the ``n_threads`` parameter allows now."""
    return thread_limit(None if n_threads == -1 else n_threads)


def dense_design(params: Params, facts: Facts, numeric: NDArray, baseline: NDArray) -> Design:
    """The layered networks that the parameters describe, if they fit in memory."""
    sizes, embedding = params["hidden_layer_sizes"], params["embedding"]
    network = layered(
        facts.n_inputs,
        (*sizes, facts.n_outputs),
        tuple(per_layer("activation", params["activation"], len(sizes), "hidden layers")),
        input_scales=params["input_scales"] is not None,
        slopes=params["learn_slopes"],
    )
    embeddings = tuple(embedding) if isinstance(embedding, list) else (embedding,)
    design = Design(network, params["weight_init"], embeddings, numeric, baseline)
    _check_memory(params, design)
    return design


def _check_memory(params: Params, design: Design) -> None:
    network, n_numeric = design.network, len(design.numeric_columns)
    embeddings = [embedding for embedding in design.embeddings if embedding is not None]
    appended = n_numeric * max((e.n_outputs for e in embeddings), default=0)
    n_bases = max((e.n_frequencies + e.n_bins for e in embeddings), default=0)
    n_weights = network.n_parameters + appended * (network.widths[0] + n_bases)
    if isinstance(params["solver"], LevenbergMarquardt):
        n_threads = threads_allowed(params["n_threads"])
        require_matrix_memory(n_weights, n_threads, _runs_at_once(params, n_threads))
    n_slots = len(params["solver"]._rule(params).slots)
    # A run holds weights, gradient, best weights and slots; each result holds weights and slots.
    n_values = n_weights * (3 + n_slots + params["n_members"] * params["n_init"] * (1 + n_slots))
    n_values += 3 * BLOCK_ROWS * (sum(network.widths) + appended)
    n_bytes = n_values * params["dtype"].itemsize
    if isinstance(params["solver"], LBFGS):  # SciPy's workspace is float64.
        n_bytes += 8 * n_weights * (2 * params["solver"].memory + 8)
    require_memory(
        n_bytes,
        f"Training a network of {n_weights:,} weights",
        "Use smaller hidden_layer_sizes, fewer members or fewer input columns.",
    )


def _runs_at_once(params: Params, n_threads: int) -> int:
    n_jobs, n_members = joblib.effective_n_jobs(params["n_jobs"] or 1), params["n_members"]
    return min(n_jobs, n_members * params["n_init"]) if n_jobs > 1 else min(n_threads, n_members)


def make_plan(
    params: Params, facts: Facts, initializer: Initializer, loss: LossSettings, weight_scale: float
) -> Plan:
    """The plan. The engine sees sample weights divided by ``weight_scale``."""
    solver, schedule = params["solver"], params["learning_rate"]
    if isinstance(solver, LevenbergMarquardt):
        require_curvature(loss)
    n_layers = len(params["hidden_layer_sizes"]) + 1
    penalties = per_layer("penalty", params["penalty"], n_layers, _ALL_LAYERS)
    return Plan(
        initializer=initializer,
        method=Method(
            loss,
            solver._rule(params),
            blocks=(),
            dropouts=_dropouts(params, facts, n_layers),
            norms=_norms(params, n_layers),
            clip_value=params["clip_value"] or 0.0,
            clip_norm=params["clip_norm"] or 0.0,
            flat_spot=params["flat_spot"],
        ),
        layers=LayerSettings(
            params["alpha"] / weight_scale,
            tuple(penalty or Penalty() for penalty in penalties),
            tuple(per_layer("weight_decay", params["weight_decay"], n_layers, _ALL_LAYERS)),
            params["group_rates"],
            params["input_scales"],
        ),
        optimizer=solver,
        engine=resolve_engine(params["engine"]),
        dtype=params["dtype"],
        # An engine sums a batch in blocks of rows, so k batches are just one longer batch.
        batch_size=_batch_rows(params["batch_size"], facts.n_rows) * params["accumulate"],
        shuffle=params["shuffle"],
        rate=params["learning_rate_init"],
        schedule=_rate_schedule(schedule, params["power_t"]),
        adaptive=schedule == "adaptive",
        strength_schedule=params["regularization_schedule"],
        averaging=params["weight_averaging"],
        max_iter=1 if facts.incremental else params["max_iter"],
        max_fun=params["max_fun"],
        tol=params["tol"],
        patience=params["n_iter_no_change"],
        validation_interval=params["validation_interval"],
        reported_share=1 / facts.n_outputs if loss.name == "squared_error" else 1.0,
        n_init=params["n_init"],
        refit=params["refit"],
        calibration=facts.out_activation if params["calibration"] else None,
        incremental=facts.incremental,
    )


def _batch_rows(batch_size: int | str, n_rows: int) -> int:
    if batch_size == "proportional":  # EasyML's rule: a hundredth of the rows, halves going up
        return min(max((n_rows + 50) // 100, 32), 128)
    return _ALL_ROWS if batch_size == "full" else int(batch_size)


def _rate_schedule(schedule: Schedule | str | None, power_t: float) -> Schedule | None:
    if isinstance(schedule, str):
        return _InverseScaling(power_t) if schedule == "invscaling" else None
    return schedule


def _dropouts(params: Params, facts: Facts, n_layers: int) -> tuple[DropoutSettings, ...]:
    first = params["input_dropout"]
    if first.rate and first.kind == "alpha" and facts.nonzeros_per_row is not None:
        raise ValueError("input_dropout of kind 'alpha' would make sparse input dense.")
    hidden = per_layer("dropout", params["dropout"], n_layers - 1, "hidden layers")
    return tuple(
        DropoutSettings(layer, dropout.kind, float(dropout.rate))
        for layer, dropout in enumerate([first, *hidden])
        if dropout.rate
    )


def _norms(params: Params, n_layers: int) -> tuple[NormSettings, ...]:
    constraints = per_layer("norm_constraint", params["norm_constraint"], n_layers, _ALL_LAYERS)
    return tuple(
        NormSettings(layer, float(c.min_norm), float(c.max_norm or math.inf), bool(c.include_bias))
        for layer, c in enumerate(constraints)
        if c is not None
    )
