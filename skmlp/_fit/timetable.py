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
    """In a turn each worker trains one member. The starters of a heat show how long that takes."""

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
        self._began = self._seconds_per_turn = 0.0
        self._n_finishers = self._n_turns = 0

    def begin_heat(self, n_finishers: int) -> None:
        """Those of the earlier heats must still be refitted."""
        self._n_finishers, self._n_turns = n_finishers, 0
        if self.deadline:
            self._began = self._job.now()

    def note_starters(self, n_starters: int) -> None:
        """These have just had their first folds."""
        self._n_turns += self._turns(n_starters * self._n_first_folds)
        if self.deadline:
            self._seconds_per_turn = (self._job.now() - self._began) / self._n_turns

    def deadline_of_starters(self) -> float | None:
        """It leaves the time for one candidate to finish."""
        if not self.deadline:
            return None
        n_turns = self._turns(self._n_first_folds)
        return self._after(n_turns / (n_turns + self._turns(self._rest)))

    def deadline_of_folds(self) -> float | None:
        """It leaves the time for the refits."""
        if not self.deadline:
            return None
        if self._n_finishers:
            return self.deadline - self._owed()
        return self._after(1 - self._refits / self._rest)

    def has_time(self) -> bool:
        """Whether any is left."""
        return not self.deadline or self._job.now() < self.deadline

    def has_room(self, n_started: int) -> bool:
        """Whether more starters can join a heat of so many, which have had their first folds."""
        if not self.deadline:
            return True
        n_turns = self._turns(self.n_at_once * self._n_first_folds)
        n_turns += self._turns(min(n_started + 1, _FINISHERS) * self._rest)
        needed = max(n_turns * self._seconds_per_turn, _TOO_LITTLE * self._allowed)
        return self.deadline - self._job.now() - self._owed() > needed

    def most_survivors(self, n_started: int) -> int:
        """How many can have the rest of their folds. A model needs one."""
        if not self.deadline:
            return n_started
        seconds = self.deadline - self._job.now() - self._owed()
        n_members = self._n_workers * seconds / max(self._seconds_per_turn, 1e-9)
        return max(round(n_members / self._rest), 0 if self._n_finishers else 1)

    def _turns(self, n_members: float) -> int:
        return math.ceil(n_members / self._n_workers)

    def _owed(self) -> float:
        """The seconds that the refits of the earlier heats will take."""
        return self._seconds_per_turn * self._turns(self._refits * self._n_finishers)

    def _after(self, share: float) -> float:
        assert self.deadline
        now = self._job.now()
        return now + share * (self.deadline - now)
