"""Whole fits, against the peers and against the processor's peak."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.speed.machine import share_of_peak
from benchmarks.speed.peers import ours, scikit_learn
from benchmarks.speed.results import Result
from benchmarks.speed.timing import Settings, race
from benchmarks.speed.workloads import Data, Fit, Shape, documents, raw_table
from skmlp import MLPClassifier, MLPRegressor
from skmlp._engine.native import instruction_set
from skmlp._engine.precision import has_bfloat16
from skmlp.callbacks import Callback

CPU_TARGETS = {
    "scikit-learn": {"tiny": 20, "default": 7, "medium": 2, "wide": 2},
    "JAX": {"tiny": 2.5, "default": 2.5, "medium": 1.7, "wide": 1.6},
}
AVX512_TARGETS = {"JAX": {"tiny": 4, "default": 4.5, "medium": 2, "wide": 1.8}}
GPU_TARGETS = {"torch": {"medium": 3, "wide": 3}}
PEAK_TARGETS = {"medium": 75}
BFLOAT16_TARGETS = {"medium": 1.5, "wide": 1.5}
LOSS_SEEDS = 8


def shapes(settings: Settings) -> Iterator[Result]:
    """Four shapes in float32, against scikit-learn, torch and JAX."""
    # Imported here, so that their thread pools do not exist during the other suites.
    from benchmarks.speed.peers import jax_scan, torch_loop

    on_gpu = settings.engine.startswith("cuda")
    targets = CPU_TARGETS | (AVX512_TARGETS if instruction_set() == "avx512" else {})
    targets = GPU_TARGETS if on_gpu else targets
    for shape in settings.shapes():
        data = shape.data()

        def prepare_all(shape: Shape, data: Data = data) -> dict[str, Fit]:
            return {
                "skmlp": ours.prepare(shape, data, settings.engine),
                "torch": torch_loop.prepare(shape, data, settings.engine if on_gpu else "cpu"),
                "scikit-learn": scikit_learn.prepare(shape, data),
            }

        for warm_up in prepare_all(replace(shape, epochs=1)).values():
            warm_up()
        contenders = prepare_all(shape)
        # The closest rival runs next to skmlp, where the machine has had least time to change.
        contenders = {"JAX": jax_scan.prepare(shape, data)} | contenders
        outcome = race(str(shape), contenders, settings.rounds, data.skill)
        yield from outcome.times("us/step", 1e6 / shape.n_updates)
        for peer in ("scikit-learn", "torch", "JAX"):
            yield outcome.speed_up(peer, targets.get(peer, {}).get(shape.name))
        if settings.engine == "native":
            speed, target = shape.flops / outcome.median("skmlp"), PEAK_TARGETS.get(shape.name)
            yield share_of_peak(outcome.case, "share of peak", speed, "float32", target)


def float64(settings: Settings) -> Iterator[Result]:
    """Four shapes in float64, against scikit-learn."""
    for shape in settings.shapes():
        data = shape.data("float64")
        ours.prepare(replace(shape, epochs=1), data, settings.engine)()
        contenders = {
            "skmlp": ours.prepare(shape, data, settings.engine),
            "scikit-learn": scikit_learn.prepare(shape, data),
        }
        outcome = race(str(shape), contenders, settings.rounds, data.skill)
        yield from outcome.times("us/step", 1e6 / shape.n_updates)
        yield outcome.speed_up("scikit-learn", 2)
        if settings.engine == "native":
            speed = shape.flops / outcome.median("skmlp")
            yield share_of_peak(outcome.case, "share of peak", speed, "float64")


def bfloat16(settings: Settings) -> Iterator[Result]:
    """Four shapes with ``precision="bfloat16"``, against ``"full"``."""
    if not has_bfloat16():
        return
    for shape in settings.shapes():
        data = shape.data()
        models = {
            name: ours.estimator(shape, settings.engine, precision=name)
            for name in ("full", "bfloat16")
        }
        fits = {name: partial(scikit_learn.fit_every_epoch, m, data) for name, m in models.items()}
        outcome = race(str(shape), fits, settings.rounds, data.skill)
        yield from outcome.times("us/step", 1e6 / shape.n_updates)
        target = BFLOAT16_TARGETS.get(shape.name)
        yield outcome.ratio("speed-up over full", "full", "bfloat16", at_least=target)
        # The last weights of any one run are noisy, so the losses are summed over seeds.
        losses = dict.fromkeys(models, 0.0)
        for seed, name in product(range(LOSS_SEEDS), models):
            models[name].set_params(random_state=seed)
            fits[name]()
            losses[name] += log_loss(data.y_test, models[name].predict_proba(data.X_test))
        change = 100 * (losses["bfloat16"] / losses["full"] - 1)
        yield Result(outcome.case, "rise in test loss", change, "%", at_most=target and 0.3)


def sparse(settings: Settings) -> Iterator[Result]:
    """Text-like rows with 50 of 2^18 columns filled, against scikit-learn."""
    shape = Shape("sparse", 2**18, (100,), 2, 200, n_batches=20, epochs=settings.scaled(1))
    data = documents(shape.n_rows, shape.n_features, n_words=50)
    contenders = {
        "skmlp": ours.prepare(shape, data, settings.engine),
        "scikit-learn": scikit_learn.prepare(shape, data),
    }
    outcome = race(str(shape), contenders, settings.rounds, data.skill)
    yield from outcome.times("s", 1)
    yield outcome.speed_up("scikit-learn", 5)


class _Work(Callback):
    """Counts the operations of the last fit's training passes, also of candidates that it drops."""

    def on_fit_begin(self, fit: Any) -> None:
        self.flops = 0.0

    def on_attempt_end(self, state: Any) -> None:
        history = state.history
        self.flops += 1e9 * float(np.nansum(np.multiply(history["gflops"], history["seconds"])))


def default_fit(settings: Settings) -> Iterator[Result]:
    """The default fit on a raw table, as a share of the processor's float32 peak."""
    table = raw_table(settings.scaled(10_000))
    tasks = (MLPClassifier, table), (MLPRegressor, table.for_regression())
    for (kind, data), precision in product(tasks, ("auto", "full")):
        case = f"{kind.__name__}(precision={precision!r}), {len(data.y):,} rows"
        if settings.only not in case:
            continue
        work = _Work()
        model = kind(engine=settings.engine, precision=precision, callbacks=[work], random_state=0)
        fit = {"skmlp": lambda model=model, data=data: model.fit(data.X, data.y).predict}
        outcome = race(case, fit, settings.rounds, data.skill)
        yield from outcome.times("s", 1)
        if settings.engine == "native":  # The time is that of the whole fit.
            speed = work.flops / outcome.median("skmlp")
            yield share_of_peak(case, "share of peak", speed, "float32", 60)
