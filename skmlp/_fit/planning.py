"""From the settings of a fit to the plan that training follows."""

import math
from dataclasses import replace

import joblib

from skmlp._base.memory import require_memory
from skmlp._data.target import Target
from skmlp._engine.curvature import require_curvature
from skmlp._engine.interface import BLOCK_ROWS
from skmlp._engine.precision import roundable_layers
from skmlp._engine.select import resolve_engine
from skmlp._engine.settings import DropoutSettings, Method, NormSettings
from skmlp._engine.threads import thread_limit
from skmlp._fit.capacity import outputs_in_words
from skmlp._fit.constraints import constrained
from skmlp._network.dense import DenseNetwork, layered
from skmlp._network.initializers import Design
from skmlp._network.stages import LinearPath
from skmlp._params.conflicts import can_calibrate
from skmlp._params.evolved_fields import Settings
from skmlp._params.fields import MLPSettings
from skmlp._params.profile import DataProfile
from skmlp._params.validators import per_layer
from skmlp._training.plan import Initializer, LayerSettings, Plan
from skmlp._training.solvers.gauss_newton import require_matrix_memory
from skmlp.optimizers import LBFGS, LevenbergMarquardt
from skmlp.regularizers import Penalty
from skmlp.schedules import Schedule, _InverseScaling

_ALL_LAYERS = "layers of weights (the hidden layers and the output layer)"
_ALL_ROWS = 2**62


def threads_allowed(n_threads: int | None) -> int:
    """The threads that a value of the ``n_threads`` parameter allows now."""
    return thread_limit(None if n_threads == -1 else n_threads)


def plain_plan(
    settings: Settings,
    profile: DataProfile,
    target: Target,
    initializer: Initializer,
    layers: LayerSettings,
) -> Plan:
    """What the plans of all kinds of network have in common."""
    loss, size = target.loss_settings(settings.loss), settings.batch_size
    if size == "proportional":  # EasyML's rule: a hundredth of the rows, halves going up
        size = min(max((profile.n_rows + 50) // 100, 32), 128)
    rule = settings.solver._rule(vars(settings))
    return Plan(
        initializer=initializer,
        method=Method(loss, rule, blocks=(), clip_norm=settings.clip_norm or 0.0),
        layers=layers,
        optimizer=settings.solver,
        engine=resolve_engine(settings.engine),
        dtype=settings.dtype,
        batch_size=_ALL_ROWS if size == "full" else int(size),
        rate=settings.learning_rate_init,
        schedule=settings.learning_rate if isinstance(settings.learning_rate, Schedule) else None,
        max_iter=1 if profile.incremental else settings.max_iter,
        patience=settings.n_iter_no_change,
        reported_share=1 / profile.n_outputs if loss.name == "squared_error" else 1.0,
        incremental=profile.incremental,
    )


def layered_plan(
    settings: MLPSettings, profile: DataProfile, target: Target, weight_scale: float
) -> Plan:
    """The plan of an MLP. The engine sees sample weights divided by ``weight_scale``."""
    design, n_layers = _design(settings, profile, target), len(settings.hidden_layer_sizes) + 1
    penalties = per_layer("penalty", settings.penalty, n_layers, _ALL_LAYERS)
    layers = LayerSettings(
        settings.alpha / weight_scale,
        tuple(penalty or Penalty() for penalty in penalties),
        tuple(per_layer("weight_decay", settings.weight_decay, n_layers, _ALL_LAYERS)),
        settings.group_rates,
        settings.input_scales,
        settings.token_dropout % 1,
    )
    plan = plain_plan(settings, profile, target, design, layers)
    if isinstance(settings.solver, LevenbergMarquardt):
        require_curvature(plan.method.loss)
    roundable = roundable_layers(settings.hidden_layer_sizes, profile.nonzeros_per_row is not None)
    inverse = settings.learning_rate == "invscaling"
    return replace(
        plan,
        method=replace(
            plan.method,
            dropouts=_dropouts(settings, profile, n_layers),
            norms=_norms(settings, n_layers),
            clip_value=settings.clip_value or 0.0,
            flat_spot=settings.flat_spot,
            rounded_layers=roundable if settings.precision == "bfloat16" else (),
        ),
        # An engine sums a batch in blocks of rows, so k batches are just one longer batch.
        batch_size=plan.batch_size * settings.accumulate,
        shuffle=settings.shuffle,
        schedule=_InverseScaling(settings.power_t) if inverse else plan.schedule,
        adaptive=settings.learning_rate == "adaptive",
        strength_schedule=settings.regularization_schedule,
        averaging=settings.weight_averaging,
        max_fun=settings.max_fun,
        tol=settings.tol,
        overshoot=settings.overshoot,
        validation_interval=settings.validation_interval,
        n_init=settings.n_init,
        refit=bool(settings.refit),
        refit_share=None if isinstance(settings.refit, bool) else settings.refit,
        calibration=settings.calibration and can_calibrate(settings, profile),
    )


def _design(settings: MLPSettings, profile: DataProfile, target: Target) -> Design:
    """The layered networks that the settings describe, if they fit in memory."""
    sizes, embedding = settings.hidden_layer_sizes, settings.embedding
    network = layered(
        profile.n_inputs,
        (*sizes, profile.n_outputs),
        tuple(per_layer("activation", settings.activation, len(sizes), "hidden layers")),
        input_scales=settings.input_scales is not None,
        slopes=settings.learn_slopes,
    )
    if settings.linear_path:
        network = network.with_stages(LinearPath(len(sizes), profile.n_inputs))
    embeddings = tuple(embedding) if isinstance(embedding, list) else (embedding,)
    baseline = target.baseline(profile.sample)
    design = Design(network, settings.weight_init, embeddings, profile.numeric, baseline)
    design = constrained(design, settings, profile, target)
    # Full batches have no dropout, without which embedding tables would memorize every row.
    if profile.fields and settings.token_dropout < 1 and not settings.solver._full_batch:
        n_levels = (
            profile.n_outputs // profile.sample.y.shape[1] if profile.task == "regression" else 1
        )
        design = replace(design, has_tokens=True, n_levels=n_levels)
    _check_memory(settings, profile, design, design.with_tokens(profile.sample.X))
    return design


def _check_memory(
    settings: MLPSettings, profile: DataProfile, design: Design, network: DenseNetwork
) -> None:
    n_numeric = len(design.numeric_columns)
    embeddings = [embedding for embedding in design.embeddings if embedding is not None]
    appended = n_numeric * max((e.n_outputs for e in embeddings), default=0)
    n_bases = max((e.n_frequencies + e.n_bins for e in embeddings), default=0)
    n_weights = network.n_parameters + appended * (network.widths[0] + n_bases)
    if isinstance(settings.solver, LevenbergMarquardt):
        n_threads = threads_allowed(settings.n_threads)
        require_matrix_memory(n_weights, n_threads, _runs_at_once(settings, n_threads))
    n_slots = len(settings.solver._rule(vars(settings)).slots)
    # A run holds weights, gradient, best weights and slots; each result holds weights and slots.
    n_values = n_weights * (3 + n_slots + settings.n_members * settings.n_init * (1 + n_slots))
    n_values += 3 * BLOCK_ROWS * (sum(network.widths) + appended)
    n_bytes = n_values * settings.dtype.itemsize
    if isinstance(settings.solver, LBFGS):  # SciPy's workspace is float64.
        n_bytes += 8 * n_weights * (2 * settings.solver.memory + 8)
    require_memory(
        n_bytes,
        f"Training networks of {n_weights:,} weights, for {profile.n_inputs:,} input columns and "
        f"{outputs_in_words(profile)}, with n_members={settings.n_members:,} and "
        f"n_init={settings.n_init:,},",
        "Use smaller hidden_layer_sizes, or lower the largest of those figures.",
    )


def _runs_at_once(settings: MLPSettings, n_threads: int) -> int:
    n_jobs, n_members = joblib.effective_n_jobs(settings.n_jobs or 1), settings.n_members
    return min(n_jobs, n_members * settings.n_init) if n_jobs > 1 else min(n_threads, n_members)


def _dropouts(
    settings: MLPSettings, profile: DataProfile, n_layers: int
) -> tuple[DropoutSettings, ...]:
    first = settings.input_dropout
    if first.rate and first.kind == "alpha" and profile.nonzeros_per_row is not None:
        raise ValueError("input_dropout of kind 'alpha' would make sparse input dense.")
    hidden = per_layer("dropout", settings.dropout, n_layers - 1, "hidden layers")
    return tuple(
        DropoutSettings(layer, dropout.kind, float(dropout.rate))
        for layer, dropout in enumerate([first, *hidden])
        if dropout.rate
    )


def _norms(settings: MLPSettings, n_layers: int) -> tuple[NormSettings, ...]:
    constraints = per_layer("norm_constraint", settings.norm_constraint, n_layers, _ALL_LAYERS)
    return tuple(
        NormSettings(layer, float(c.min_norm), float(c.max_norm or math.inf), bool(c.include_bias))
        for layer, c in enumerate(constraints)
        if c is not None
    )
