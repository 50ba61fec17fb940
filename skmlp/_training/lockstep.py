"""Runs that take their steps in turn on one thread, so that a GPU makes their updates at once."""

import time
from collections.abc import Generator
from typing import TypeAlias

from skmlp._training.interrupts import deferred_interrupt
from skmlp._training.plan import TrainingJob
from skmlp._training.run import Run
from skmlp._training.solvers.batches import BatchSolver

#: The runs of one member. Each must have ended before the next is asked for.
Runs: TypeAlias = Generator[Run, None, None]


def train_together(job: TrainingJob, members: list[Runs]) -> None:
    """Carry out all runs. After an error each takes one more step, in which it saves its state."""
    from skmlp._engine.stacked import Stacks  # It imports torch.

    stacks, control = Stacks(), job.control

    def hold(error: BaseException) -> None:
        # As in `Events.hold`, Ctrl-C outranks an error.
        if control.error is None or not isinstance(error, Exception):
            control.error = error

    def step(run: Run, *, first: bool = False) -> bool:
        """Whether the run goes on."""
        try:
            with run.stepping(defer_interrupt=False):
                run.begin() if first else run.step(0 if control.error else None)
        except BaseException as error:
            hold(error)
            return False
        return run.outcome is None

    def next_run(member: Runs) -> Run | None:
        while not control.error and (run := next(member, None)):
            if step(run, first=True):
                return run
        return None

    runs: dict[Runs, Run | None] = dict.fromkeys(members)
    with deferred_interrupt(hold):
        while runs:
            try:
                for member in [member for member, run in runs.items() if run is None]:
                    runs[member] = next_run(member)
                solvers = [run.solver for run in runs.values() if run and not control.error]
                work = {
                    solver: updates
                    for solver in solvers
                    if isinstance(solver, BatchSolver) and (updates := solver.next_updates())
                }
                began = time.perf_counter()
                results = stacks.train({s.space.engine: updates for s, updates in work.items()})
                seconds = time.perf_counter() - began
                for solver, updates in work.items():
                    if result := results.get(solver.space.engine):
                        solver.made = updates, result, seconds
            except Exception as error:
                hold(error)
            runs = {member: run if step(run) else None for member, run in runs.items() if run}
    if control.error:
        raise control.error
