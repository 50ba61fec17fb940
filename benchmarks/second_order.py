"""Levenberg-Marquardt against Adam, L-BFGS and SciPy's least_squares on smooth functions.

    python benchmarks/second_order.py [--rows 1000] [--iterations 100] [--seeds 1] [--problems ...]

Every solver starts from the same tanh network, in float64 and on one thread, and gets the
processor seconds that Levenberg-Marquardt took. An error is the mean squared error divided by the
target's variance, averaged over the outputs. With several seeds, the figures are medians.
"""

import argparse
import math
import time
import warnings
from contextlib import suppress

import numpy as np
from scipy.optimize import least_squares
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from skmlp import MLPRegressor
from skmlp.callbacks import Callback
from skmlp.optimizers import LBFGS

HIDDEN = (16, 16)
LEVELS = (1e-4, 1e-6, 1e-8)


def three_scales(a, b, c):
    return np.c_[1e-3 * np.sin(2 * a + b), a * b * c, 1e3 * np.exp(-(a * a + b * b + c * c))]


def friedman(*columns):
    a, b, c, d, e = (np.array(columns) + 1) / 2
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


#: The number of inputs, each uniform in [−1, 1], and the function.
PROBLEMS = {
    "waves": (2, lambda a, b: np.sin(3 * a) * np.cos(2 * b)),
    "ratio": (3, lambda a, b, c: np.exp(-a * a) * b / (2 + c) + np.sin(a * c)),
    "friedman": (5, friedman),
    "three scales": (3, three_scales),
}


class Stopwatch(Callback):
    """Notes the error at each moment, and stops the fit after some processor seconds."""

    def __init__(self, limit=math.inf):
        self.limit, self.started, self.trace = limit, time.process_time(), []

    def note(self, error):
        self.trace.append((time.process_time() - self.started, error))
        return self.trace[-1][0] > self.limit

    def on_epoch_end(self, state):
        if self.note(2 * state.loss):
            state.stop()

    def seconds_to(self, level):
        return next((seconds for seconds, error in self.trace if error <= level), math.inf)


def network(seed, **settings):
    shared = {"preprocessor": "standard", "target_transformer": "standard", "alpha": 0.0}
    shared |= {"weight_init": "glorot", "tol": 0.0, "random_state": seed, "n_threads": 1}
    return MLPRegressor(HIDDEN, "tanh", preset="classic", **shared, **settings)


def adam(seed, X, y, seconds):
    """Adam with a cosine schedule over as many epochs as fit in the time."""
    settings = {"learning_rate": "cosine", "learning_rate_init": 0.02, "batch_size": 64}
    settings |= {"beta_2": 0.99, "n_iter_no_change": math.inf}
    started = time.process_time()
    network(seed, max_iter=200, **settings).fit(X, y)
    n_epochs = math.ceil(200 * seconds / (time.process_time() - started))
    return network(seed, max_iter=n_epochs, **settings).fit(X, y)


def scipy_trace(start, X, y, method, seconds):
    """Run least_squares with the exact Jacobian, on the weights of an untrained model."""
    X, y = start.preprocessor_.transform(X), y.reshape(len(y), -1)
    y = start.target_transformer_.transform(y).astype(np.float64)
    first = [np.vstack(pair) for pair in zip(start.coefs_, start.intercepts_, strict=True)]
    ends, watch = np.cumsum([layer.size for layer in first]), Stopwatch(seconds)

    def forward(flat):
        parts = zip(np.split(flat, ends[:-1]), first, strict=True)
        layers, inputs, values = [part.reshape(like.shape) for part, like in parts], [], X
        for layer in layers:
            inputs.append(np.c_[values, np.ones(len(X))])
            sums = inputs[-1] @ layer
            values = np.tanh(sums)
        return layers, inputs, sums

    def residuals(flat):
        errors = (forward(flat)[2] - y).ravel()
        if watch.note(np.mean(errors**2)):
            raise TimeoutError
        return errors

    def jacobian(flat):
        layers, inputs, _ = forward(flat)
        delta, parts = np.tile(np.eye(y.shape[1]), (len(X), 1, 1)), []
        for layer, values in zip(layers[::-1], inputs[::-1], strict=True):
            parts.append((values[:, None, :, None] * delta[:, :, None]).reshape(y.size, -1))
            delta = delta @ layer[:-1].T * (1 - values[:, None, :-1] ** 2)
        return np.hstack(parts[::-1])

    flat = np.concatenate([layer.ravel() for layer in first])
    tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    with suppress(TimeoutError):
        least_squares(residuals, flat, jacobian, method=method, x_scale=1.0, **tolerances)
    return watch


def measure(problem, seed, n_rows, n_iterations):
    n_inputs, function = PROBLEMS[problem]
    X, new = np.random.default_rng(seed).uniform(-1, 1, (2, n_rows, n_inputs))
    y, figures = function(*X.T), {}

    def score(name, model):
        for rows, label in ((X, "training rows"), (new, "new rows")):
            errors = (model.predict(rows) - function(*rows.T)) / y.std(axis=0)
            figures[f"{name}: error on {label}"] = np.mean(errors**2)

    watches = {"lm": (watch := Stopwatch())}
    lm = network(seed, solver="lm", max_iter=n_iterations, callbacks=[watch]).fit(X, y)
    figures["weights"] = sum(array.size for array in lm.coefs_ + lm.intercepts_)
    figures["seconds"] = seconds = watch.trace[-1][0]
    score("lm", lm)
    score("adam", adam(seed, X, y, seconds))
    endless = {"max_iter": 10**7, "max_fun": 10**7, "callbacks": [Stopwatch(seconds)]}
    score("lbfgs", network(seed, solver=LBFGS(memory=30, loss_tol=0.0), **endless).fit(X, y))
    for method in ("lm", "trf"):
        start = network(seed, max_iter=0).fit(X, y)
        watches[name := f"scipy {method}"] = scipy_trace(start, X, y, method, seconds)
        figures[f"{name}: error on training rows"] = min(e for _, e in watches[name].trace)
    for level in LEVELS:
        figures |= {f"{k}: seconds to {level:g}": w.seconds_to(level) for k, w in watches.items()}
    started = time.process_time()
    default = MLPRegressor(solver="lm", random_state=seed, n_threads=1).fit(X, y)
    figures["only solver='lm': seconds"] = time.process_time() - started
    score("only solver='lm'", default)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("rows", 1000), ("iterations", 100), ("seeds", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        runs = [
            [measure(problem, seed, args.rows, args.iterations) for seed in range(args.seeds)]
            for problem in args.problems
        ]
    print(" " * 42 + "".join(f"{problem:>14}" for problem in args.problems))
    for name in runs[0][0]:
        medians = (np.median([figures[name] for figures in seeds]) for seeds in runs)
        print(f"{name:42}" + "".join(f"{median:14.3g}" for median in medians))


if __name__ == "__main__":
    main()
