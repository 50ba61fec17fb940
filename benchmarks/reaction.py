"""How soon a fit obeys Ctrl-C, a cancel and max_time, and what the progress bar costs.

Usage: python benchmarks/reaction.py [reaction | bar] [--repeats N]
"""

import argparse
import contextlib
import io
import os
import signal
import statistics
import tempfile
import threading
import time
import warnings

import numpy as np

from skmlp import MLPClassifier
from skmlp.callbacks import Callback, CancelToken, Checkpoint

LARGE = {"hidden_layer_sizes": (256, 256, 256), "batch_size": 256}
#: In each, an epoch takes far longer than the 0.3 s within which a fit should react.
CASES = {
    "minibatches": LARGE,
    "full batch": LARGE | {"batch_size": "full"},
    "L-BFGS": {"hidden_layer_sizes": (256, 256, 256), "solver": "lbfgs"},
    "20 members": LARGE | {"n_members": 20, "early_stopping": True, "validation_fraction": 0.1},
    "checkpoint": LARGE,
    "NumPy engine": LARGE | {"engine": "numpy"},
}
DELAY = 0.4


class Later(Callback):
    """Calls a function from another thread, some time after training has begun."""

    def __init__(self, action, delay):
        self.action, self.delay, self.moment = action, delay, None

    def on_fit_begin(self, fit):
        self.moment = time.perf_counter() + self.delay
        threading.Timer(self.delay, self.action).start()


def reaction(way, case, X, y, delay):
    """Seconds from the request to the end of ``fit``."""
    token, settings = CancelToken(), {"preset": "classic", "max_iter": 10**6} | CASES[case]
    press = {"Ctrl-C": lambda: os.kill(os.getpid(), signal.SIGINT), "cancel": token.cancel}
    later = Later(press.get(way), delay)
    with tempfile.TemporaryDirectory() as folder:
        callbacks = [token, *[Checkpoint(folder)] * (case == "checkpoint")]
        if way == "max_time":
            model = MLPClassifier(**settings, callbacks=callbacks, max_time=2 * delay)
            later.moment = time.perf_counter() + 2 * delay
        else:
            model = MLPClassifier(**settings, callbacks=[*callbacks, later])
        with contextlib.suppress(KeyboardInterrupt):
            model.fit(X, y)
        return time.perf_counter() - later.moment


def measure_reactions(repeats):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300_000, 54), dtype=np.float32)
    y, ways = X[:, :7].argmax(axis=1), ("Ctrl-C", "cancel", "max_time")
    print(f"Seconds to react, the worst of {repeats}\n{'':14}", *(f"{way:>9}" for way in ways))
    for case in CASES:
        delays = DELAY + 0.1 * rng.random(repeats)
        worst = [max(reaction(way, case, X, y, delay) for delay in delays) for way in ways]
        print(f"{case:14}", *(f"{seconds:9.3f}" for seconds in worst), flush=True)


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def measure_bar(repeats):
    """The default shape of the speed benchmark: 20 → 100 → 2, in batches of 200."""
    X = np.random.default_rng(0).standard_normal((10_000, 20), dtype=np.float32)
    y = X[:, 0] * X[:, 1] > 0

    def seconds(verbose):
        model = MLPClassifier(preset="classic", max_iter=50, n_iter_no_change=np.inf)
        with Terminal(io.FileIO(os.devnull, "w")) as screen, contextlib.redirect_stdout(screen):
            started = time.process_time()
            model.set_params(verbose=verbose, n_threads=1, random_state=0).fit(X, y)
            return time.process_time() - started

    seconds(True)
    ratios = []
    for _ in range(20 * repeats):
        times = [seconds(verbose) for verbose in (False, True, True, False)]
        ratios.append((times[1] + times[2]) / (times[0] + times[3]) - 1)
    low, middle, high = statistics.quantiles(ratios, n=4)
    print(f"The bar adds {middle:+.1%} of processor time (quartiles {low:+.1%} and {high:+.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["reaction", "bar"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    if arguments.part != "bar":
        measure_reactions(arguments.repeats)
    if arguments.part != "reaction":
        measure_bar(arguments.repeats)
