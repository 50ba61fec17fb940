"""How much faster several single-threaded MPI ranks train one model than one process does.

    python -m benchmarks.mpi [--ranks 2] [--rounds 4]

It starts its own ranks on this machine; under your own launcher, pass --as-rank. Beside each
measured update stands the prediction of this model, from inputs measured apart:

    T(P) = r·B/P + u + 2·(P − 1)/P · S/β + 4·λ·log₂ P

for B rows in a batch and P ranks. r is the time of one row's gradient, u that of the update, and S
the gradient's bytes, on links of bandwidth β and latency λ.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.speed.workloads import MEDIUM, clouds
from skmlp import MLPClassifier
from skmlp.distributed import fit_mpi
from skmlp.distributed._group import Group

N_ROWS = 16384
#: The epochs of a fit at each batch size: enough updates that setting up hardly counts.
EPOCHS = {64: 1, 256: 2, 1024: 8, 4096: 5}
BATCH_SIZES = tuple(EPOCHS)


def model(batch_size: int, n_epochs: int) -> MLPClassifier:
    """The medium shape of the speed benchmark."""
    settings = MEDIUM.parameters | {"batch_size": batch_size, "max_iter": n_epochs}
    return MLPClassifier(preset="classic", engine="native", n_threads=1, **settings)


def timed(comm: Any, work: Callable[[], Any], *, alone: bool = False) -> float:
    """Seconds for work on all ranks, or on rank 0 while the others sleep."""
    comm.Barrier()
    started = time.perf_counter()
    if not (alone and comm.rank):
        work()
    seconds, done = time.perf_counter() - started, comm.Ibarrier()
    while not done.Test():
        time.sleep(0.005)
    return seconds


def communicate(group: Group, n_weights: int, n_updates: int) -> None:
    """The messages of some updates, without their arithmetic."""
    gradient = np.zeros(n_weights, np.float32)
    for _ in range(n_updates):
        group.sum("a loss", 1.0)
        group.add("a gradient", gradient)


def measure(n_rounds: int) -> None:
    """Run on every rank. The contenders take turns, and each figure is the median of its rounds."""
    from mpi4py import MPI

    world, data = MPI.COMM_WORLD, clouds(N_ROWS, MEDIUM.n_features, MEDIUM.n_classes)
    shard = [np.array_split(values, world.size)[world.rank] for values in (data.X, data.y)]
    n_weights = sum((inputs + 1) * units for inputs, units in MEDIUM.layers)
    warnings.simplefilter("ignore")
    found: dict[Any, list[float]] = defaultdict(list)
    for _ in range(n_rounds):
        with Group(world) as group:
            found["messages"].append(
                timed(world, partial(communicate, group, n_weights, 200)) / 200
            )
        for size, n_epochs in EPOCHS.items():
            alone, shared = model(size, n_epochs), model(size, n_epochs)
            seconds = {
                "fit": timed(world, partial(alone.fit, data.X, data.y), alone=True),
                "ranks": timed(world, partial(fit_mpi, shared, *shard)),
            }
            if size in (BATCH_SIZES[0], BATCH_SIZES[-1]):
                # Busy cores slow each other down, so all ranks compute, though each for itself.
                own = model(size // world.size, n_epochs)
                apart = partial(fit_mpi, own, *shard, comm=MPI.COMM_SELF)
                seconds["apart"] = max(world.allgather(timed(world, apart)))
            for name, value in seconds.items():
                found[name, size].append(value / (n_epochs * N_ROWS // size))
            if not world.rank:
                np.testing.assert_allclose(shared.loss_curve_, alone.loss_curve_, rtol=0.02)
    if not world.rank:
        report({key: [1e6 * x for x in values] for key, values in found.items()}, world.size)


def report(found: dict[Any, list[float]], n_ranks: int) -> None:
    """Print the model's inputs, then a table. Times are microseconds per update of a whole fit."""
    sizes = BATCH_SIZES[0], BATCH_SIZES[-1]
    per_row, fixed = np.polyfit(
        np.divide(sizes, n_ranks), [median(found["apart", size]) for size in sizes], 1
    )
    messages = median(found["messages"])
    print(f"r = {per_row:.2f} µs a row, u = {fixed:.0f} µs, c({n_ranks}) = {messages:.0f} µs\n")
    print(
        f"| Batch | `fit`, µs | {n_ranks} ranks, µs | Model, µs | Speed-up | Range of the rounds |"
    )
    print("|---|---|---|---|---|---|")
    for size in BATCH_SIZES:
        alone, shared = found["fit", size], found["ranks", size]
        ratios, predicted = np.divide(alone, shared), per_row * size / n_ranks + fixed + messages
        print(
            f"| {size:,} | {median(alone):,.0f} | {median(shared):,.0f} | {predicted:,.0f} "
            f"| {median(ratios):.2f} | {ratios.min():.2f} to {ratios.max():.2f} |"
        )


def main() -> None:
    """Start the ranks, or be one."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--as-rank", action="store_true", help="run under your own mpiexec or srun")
    arguments = parser.parse_args()
    if arguments.as_rank:
        measure(arguments.rounds)
        return
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=path) or sys.exit("Install mpiexec: pip install mpich")
    rank = [sys.executable, "-m", "benchmarks.mpi", "--as-rank", f"--rounds={arguments.rounds}"]
    # MPICH and its transports stay on this machine.
    local = {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "FI_TCP_IFACE": "lo"}
    local |= {"FI_SOCKETS_IFACE": "lo", "UCX_TLS": "self,sm", "OMP_NUM_THREADS": "1"}
    command = [mpiexec, "--bind-to", "core", "-n", str(arguments.ranks), *rank]
    sys.exit(subprocess.call(command, env=os.environ | local))


if __name__ == "__main__":
    main()
