"""How a race spends ``max_time``. Without a limit there is time for everything."""

import math

import joblib

from skmlp._fit.trials import Trial
from skmlp._training.plan import TrainingJob

#: Of ``max_time``: what is kept back for weighing the candidates, and too little to begin one in.
_RESERVED, _TOO_LITTLE = 0.02, 0.04
#: Another candidate starts only if there will be time for all folds of so many.
_FINISHERS = 3


class Timetable:
    """Counts in members. The starters of a heat, on their first folds, show how long one takes."""

    def __init__(self, job: TrainingJob, first: Trial, n_first_folds: int) -> None:
        self._job, self._n_folds, self._n_first_folds = job, len(first.slots), n_first_folds
        self._allowed = job.fit.params["max_time"]
        self.deadline = job.deadline and job.deadline - _RESERVED * self._allowed
        plan = first.task(0).plan
        #: What the refits of one candidate cost.
        self._refits = self._n_folds * plan.refit * (plan.refit_share or 1.0)
        #: What one survivor costs after its first folds.
        self._rest = self._n_folds - n_first_folds + self._refits
        # Ranks must agree, and they take one member at a time anyway.
        n_workers = max(job.n_threads, joblib.effective_n_jobs(job.n_jobs or 1))
        self._n_workers = 1 if job.collective.size > 1 else n_workers
        #: How many starters keep the workers busy.
        self.n_at_once = math.ceil(self._n_workers / n_first_folds)
        self._began = self._seconds_each = 0.0
        self._n_finishers = 0

    def begin_heat(self, n_finishers: int) -> None:
        """Those of the earlier heats must still be refitted."""
        self._n_finishers = n_finishers
        if self.deadline:
            self._began = self._job.now()

    def deadline_of_starters(self) -> float | None:
        """It leaves the time for one candidate to finish."""
        if not self.deadline:
            return None
        n_later_turns = math.ceil(self._rest / self._n_workers)
        n_turns = math.ceil(self._n_first_folds / self._n_workers)
        return self._after(n_turns / (n_turns + n_later_turns))

    def deadline_of_folds(self) -> float | None:
        """It leaves the time for the refits."""
        if not self.deadline:
            return None
        if self._n_finishers:
            return self.deadline - self._seconds_each * self._refits * self._n_finishers
        return self._after(1 - self._refits / self._rest)

    def has_time(self) -> bool:
        """Whether any is left."""
        return not self.deadline or self._job.now() < self.deadline

    def has_room(self, n_started: int) -> bool:
        """Whether more starters can join a heat of so many, which have had their first folds."""
        if not self.deadline:
            return True
        self._measure(n_started)
        n_finishing = min(n_started + 1, _FINISHERS)
        needed = self.n_at_once * self._n_first_folds + n_finishing * self._rest
        return self._seconds_left() > max(needed * self._seconds_each, _TOO_LITTLE * self._allowed)

    def most_survivors(self, n_started: int) -> int:
        """How many can have the rest of their folds. A model needs one."""
        if not self.deadline:
            return n_started
        self._measure(n_started)
        affordable = self._seconds_left() / max(self._seconds_each * self._rest, 1e-9)
        return max(round(affordable), 0 if self._n_finishers else 1)

    def _measure(self, n_started: int) -> None:
        if n_started:
            n_members = n_started * self._n_first_folds
            self._seconds_each = (self._job.now() - self._began) / n_members

    def _seconds_left(self) -> float:
        assert self.deadline
        owed = self._seconds_each * self._refits * self._n_finishers
        return self.deadline - self._job.now() - owed

    def _after(self, share: float) -> float:
        assert self.deadline
        now = self._job.now()
        return now + share * (self.deadline - now)
